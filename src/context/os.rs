//! Small wrappers over the system calls that this layer needs.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError};
use std::{io, mem, ptr};

use super::arch::Modes;

pub(super) fn page_size() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn check(result: libc::c_int) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The soft limit on `resource`, if there is one.
pub(crate) fn limit(resource: libc::__rlimit_resource_t) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(resource, &mut limit) };
    Some(limit.rlim_cur).filter(|&limit| limit != libc::RLIM_INFINITY)
}

const DATA_ACCESS: libc::c_int = libc::PROT_READ | libc::PROT_WRITE;
static STACK_ACCESS: AtomicI32 = AtomicI32::new(DATA_ACCESS);

/// Has the stacks that are mapped or [opened](open_stack) from now on be executable.
pub(super) fn allow_code_on_stacks() {
    STACK_ACCESS.store(DATA_ACCESS | libc::PROT_EXEC, Relaxed);
}

/// Zeroed memory that costs nothing until it is touched.
pub(super) struct Mapping(Range<usize>);

impl Mapping {
    pub fn new(len: usize) -> io::Result<Self> {
        Self::at(0, len, DATA_ACCESS)
    }

    pub fn for_stacks(len: usize) -> io::Result<Self> {
        Self::at(0, len, STACK_ACCESS.load(Relaxed))
    }

    /// Maps at `hint` if that is free, and elsewhere if not.
    fn at(hint: usize, len: usize, access: libc::c_int) -> io::Result<Self> {
        // Without MAP_NORESERVE, `fork` would have to promise memory for every stack.
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: this replaces nothing.
        let start = unsafe { libc::mmap(hint as _, len, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the advice changes no contents. It fails only where there are no huge pages.
        unsafe { libc::madvise(start, len, libc::MADV_NOHUGEPAGE) };
        Ok(Self(start as usize..start as usize + len))
    }

    /// Leaves the memory mapped.
    pub fn leak(self) -> Range<usize> {
        mem::ManuallyDrop::new(self).range()
    }

    pub fn range(&self) -> Range<usize> {
        self.0.clone()
    }

    /// Unmaps all but the last `len` bytes.
    pub fn keep_last(&mut self, len: usize) {
        let start = self.0.end - len;
        if start != self.0.start {
            drop(Self(mem::replace(&mut self.0.start, start)..start));
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and whoever made pointers into it is done with them.
        unsafe { libc::munmap(self.0.start as *mut c_void, self.0.len()) };
    }
}

/// Gives back the memory behind `range`, and its page tables. Says whether the addresses are still
/// the caller's, which can go against `keep` either way.
///
/// Only unmapping frees page tables that hold guard markers. `MAP_FIXED` would do that and keep the
/// addresses, but when it fails it may or may not have left a hole, for any thread to fill.
///
/// # Safety
/// The range is whole pages of a leaked [`Mapping`] for stacks, and nothing uses them.
pub(super) unsafe fn discard(range: Range<usize>, keep: bool) -> bool {
    // SAFETY: the caller's promise. A refusal, for lack of mappings, changes nothing.
    unsafe {
        if libc::munmap(range.start as _, range.len()) != 0 {
            libc::madvise(range.start as _, range.len(), libc::MADV_DONTNEED);
            return true;
        }
    }
    keep && Mapping::at(range.start, range.len(), STACK_ACCESS.load(Relaxed))
        .is_ok_and(|again| again.range() == range && again.leak() == range)
}

/// Makes a page of a stack a guard, or like the rest again.
///
/// # Safety
/// The page is part of a [`Mapping`], and holds nothing.
pub(super) unsafe fn protect(page: usize, accessible: bool) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if accessible {
            open_stack(page..page + page_size())
        } else {
            check(libc::mprotect(page as _, page_size(), libc::PROT_NONE))
        }
    }
}

/// Gives `pages` the access that new stacks get.
///
/// # Safety
/// They are part of a stack, and not its guard.
pub(super) unsafe fn open_stack(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: the caller's promise.
    check(unsafe { libc::mprotect(pages.start as _, pages.len(), STACK_ACCESS.load(Relaxed)) })
}

/// The kernel's name for the calling OS thread, padded with zeros.
pub(super) fn thread_name() -> [u8; 16] {
    let mut name = [0; _];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, &raw mut name) };
    name
}

/// Sets as much of `name` as the kernel keeps.
pub(super) fn set_thread_name(name: &[u8]) {
    let mut padded = [0_u8; 16];
    padded.iter_mut().zip(name).take(15).for_each(|(to, from)| *to = *from);
    // SAFETY: the last byte is zero.
    unsafe { libc::prctl(libc::PR_SET_NAME, &raw const padded) };
}

/// Starts a joinable pthread that takes no signals, and has run nothing before `run`.
///
/// # Safety
/// `run` may be called with `argument` on another thread.
unsafe fn create_thread(
    stack_size: usize,
    run: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> io::Result<libc::pthread_t> {
    // SAFETY: each value is written before it is read.
    unsafe {
        let (mut thread, mut attributes, mut all, mut previous) = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        // glibc takes the thread's locals out of its stack, and they can be of any size.
        let locals = super::layout::static_tls_size();
        libc::pthread_attr_setstacksize(
            &mut attributes,
            (stack_size + locals).next_multiple_of(page_size()),
        );
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let error = libc::pthread_create(&mut thread, &attributes, run, argument);
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut());
        libc::pthread_attr_destroy(&mut attributes);
        if error == 0 { Ok(thread) } else { Err(io::Error::from_raw_os_error(error)) }
    }
}

/// Starts an OS thread with every signal blocked. If `body` panics, the process aborts.
///
/// A thread of std's would abort the process if it found no mapping left for its signal stack.
pub(crate) fn spawn_os_thread<F: FnOnce() + Send + 'static>(
    name: String,
    stack_size: usize,
    body: F,
) -> io::Result<()> {
    extern "C" fn os_thread_main<F: FnOnce()>(job: *mut c_void) -> *mut c_void {
        // SAFETY: the creator gave up the box.
        let job = unsafe {
            let job = Box::from_raw(job.cast::<(String, F)>());
            set_thread_name(job.0.as_bytes());
            libc::pthread_detach(libc::pthread_self());
            job
        };
        // SAFETY: nothing has run yet. The creator's modes could make the runtime's arithmetic trap.
        unsafe { Modes::initial(false).restore(false) };
        // The box is freed afterwards: a carrier must be pinned before it enters the allocator.
        (job.1)();
        ptr::null_mut()
    }

    let job = Box::into_raw(Box::new((name, body)));
    // SAFETY: the job is `Send`, and is ours again if no thread starts.
    unsafe {
        let created = create_thread(stack_size, os_thread_main::<F>, job.cast());
        created.map(drop).inspect_err(|_| drop(Box::from_raw(job)))
    }
}

/// Runs `body` on a new pthread that has run nothing else and takes no signals, and waits for it.
pub(super) fn on_bare_thread<F: FnOnce() -> R + Send, R: Send>(body: F) -> io::Result<R> {
    type Job<'a, F, R> = (Option<F>, Option<R>, &'a Barrier);

    extern "C" fn run<F: FnOnce() -> R, R>(job: *mut c_void) -> *mut c_void {
        // SAFETY: the creator lends its `job` until it has joined us.
        let (body, result, done) = unsafe { &mut *job.cast::<Job<F, R>>() };
        *result = body.take().map(|body| body());
        done.wait();
        ptr::null_mut()
    }

    let done = Barrier::new(2);
    let mut job: Job<F, R> = (Some(body), None, &done);
    // SAFETY: `job` outlives the thread.
    unsafe {
        let thread = create_thread(256 << 10, run::<F, R>, (&raw mut job).cast())?;
        // A join writes to the thread's descriptor, which `body` may be watching.
        done.wait();
        libc::pthread_join(thread, ptr::null_mut());
    }
    Ok(job.1.expect("the thread has run"))
}

/// Writes to stderr with no lock and no allocation. Safe in a signal handler.
pub(super) fn complain(message: std::fmt::Arguments<'_>) {
    use std::io::Write;
    use std::os::fd::FromRawFd;
    // SAFETY: the file is never dropped, so it only borrows the descriptor.
    let mut stderr = mem::ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(2) });
    let _ = stderr.write_fmt(message);
}

pub(super) fn die(message: std::fmt::Arguments<'_>) -> ! {
    complain(message);
    std::process::abort()
}
