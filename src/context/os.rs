//! Small wrappers over the system calls that this layer needs.

use std::ffi::c_void;
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, ptr};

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

/// Zeroed memory that costs nothing until it is touched.
pub(super) struct Mapping(Range<usize>);

impl Mapping {
    pub fn new(len: usize) -> io::Result<Self> {
        // SAFETY: the kernel picks an unused address.
        unsafe { map(0, len, 0) }.map(|start| Self(start..start + len))
    }

    pub fn range(&self) -> Range<usize> {
        self.0.clone()
    }

    /// Unmaps all but the last `len` bytes.
    pub fn keep_last(&mut self, len: usize) {
        let start = self.0.end - len;
        drop(Self(mem::replace(&mut self.0.start, start)..start));
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and whoever made pointers into it is done with them.
        unsafe { libc::munmap(self.0.start as *mut c_void, self.0.len()) };
    }
}

unsafe fn map(at: usize, len: usize, flags: libc::c_int) -> io::Result<usize> {
    // Without MAP_NORESERVE, `fork` would have to promise memory for every stack.
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the caller owns whatever this replaces.
    let start = unsafe { libc::mmap(at as _, len, access, flags | libc::MAP_STACK, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the advice changes no contents. It fails only where there are no huge pages.
    unsafe { libc::madvise(start, len, libc::MADV_NOHUGEPAGE) };
    Ok(start as usize)
}

/// Gives back the memory behind `range`, whose contents are then unspecified.
///
/// # Safety
/// The range is whole pages of a [`Mapping`], and nothing uses them.
pub(super) unsafe fn discard(range: Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe {
        // Only a new mapping frees page tables that hold guard markers. It is refused when the
        // process is out of mappings.
        if map(range.start, range.len(), libc::MAP_FIXED).is_err() {
            libc::madvise(range.start as _, range.len(), libc::MADV_DONTNEED);
        }
    }
}

/// # Safety
/// The page is part of a [`Mapping`], and holds nothing.
pub(super) unsafe fn protect(page: usize, accessible: bool) -> io::Result<()> {
    let access = if accessible { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    // SAFETY: the caller's promise.
    check(unsafe { libc::mprotect(page as _, page_size(), access) })
}

/// Runs `body` on a new pthread that has run nothing else and takes no signals, and waits for it.
pub(super) fn on_bare_thread<F: FnOnce() -> R, R>(body: F) -> io::Result<R> {
    extern "C" fn run<F: FnOnce() -> R, R>(job: *mut c_void) -> *mut c_void {
        // SAFETY: the creator lends its `job` until it has joined us.
        let (body, result) = unsafe { &mut *job.cast::<(Option<F>, Option<R>)>() };
        *result = body.take().map(|body| body());
        ptr::null_mut()
    }

    let mut job = (Some(body), None::<R>);
    let mut thread = MaybeUninit::uninit();
    let (mut all, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each value is written before it is read, and `job` outlives the thread.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
        let argument = (&raw mut job).cast();
        let error = libc::pthread_create(thread.as_mut_ptr(), ptr::null(), run::<F, R>, argument);
        libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), ptr::null_mut());
        if error != 0 {
            return Err(io::Error::from_raw_os_error(error));
        }
        libc::pthread_join(thread.assume_init(), ptr::null_mut());
    }
    Ok(job.1.expect("the thread has run"))
}

/// Writes to stderr with no lock and no allocation, then aborts. Safe in a signal handler.
pub(super) fn die(message: std::fmt::Arguments<'_>) -> ! {
    use std::io::Write;
    use std::os::fd::FromRawFd;
    // SAFETY: the descriptor is only borrowed, since this function never returns.
    let mut stderr = mem::ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(2) });
    let _ = stderr.write_fmt(message);
    std::process::abort()
}
