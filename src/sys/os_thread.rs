//! OS threads, made without std.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Barrier;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{io, mem, ptr};

use super::mapping::page_size;
use super::signal_mask::with_all_blocked;
use super::symbol::{Next, syscall};

/// What the kernel keeps of a thread's name, padded with zeros.
pub(crate) type Name = [u8; 16];

/// The kernel's id for the calling OS thread. `gettid` has another answer for a virtual thread.
pub(crate) fn id() -> u32 {
    // SAFETY: the call takes no arguments, and cannot fail.
    unsafe { syscall()(libc::SYS_gettid) as u32 }
}

/// Looked up before `main`.
pub(crate) static CLOCK_OF: Next = Next::new(c"pthread_getcpuclockid");

/// Like [`id`], with no system call, which a sandbox may forbid, and no lookup, which may allocate.
pub(crate) fn id_from_glibc() -> Option<u32> {
    type ClockOf = unsafe extern "C" fn(libc::pthread_t, *mut libc::clockid_t) -> libc::c_int;
    let mut clock = 0;
    // SAFETY: that is the function's type, and `clock` is valid for the write.
    let error = unsafe {
        mem::transmute::<*mut c_void, ClockOf>(CLOCK_OF.known()?)(libc::pthread_self(), &mut clock)
    };
    (error == 0).then_some(!(clock >> 3) as u32)
}

/// The kernel's number for the clock of an OS thread's CPU time. Zero stands for the caller.
pub(crate) const fn cpu_clock(os_id: u32) -> libc::clockid_t {
    const PER_THREAD_SCHEDULER_CLOCK: libc::clockid_t = 6;
    (!os_id << 3) as libc::clockid_t | PER_THREAD_SCHEDULER_CLOCK
}

/// The kernel's reading of such a clock. Zero if its thread has exited.
pub(crate) fn cpu_time(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { syscall()(libc::SYS_clock_gettime, clock, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The kernel's counts for the calling OS thread.
pub(crate) fn usage() -> libc::rusage {
    usage_of(libc::RUSAGE_THREAD)
}

/// How many pages all the OS threads have faulted in, past ones too.
pub(crate) fn faults_of_all() -> usize {
    usage_of(libc::RUSAGE_SELF).ru_minflt as usize
}

fn usage_of(who: libc::c_int) -> libc::rusage {
    // SAFETY: the structure is plain data, and valid for the write.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        syscall()(libc::SYS_getrusage, who, &raw mut usage);
        usage
    }
}

/// The kernel's name for the calling OS thread.
pub(crate) fn name() -> Name {
    let mut name = [0; _];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { syscall()(libc::SYS_prctl, libc::PR_GET_NAME, &raw mut name) };
    name
}

pub(crate) fn padded(name: &[u8]) -> Name {
    let mut padded = [0; _];
    padded.iter_mut().zip(name).take(15).for_each(|(to, from)| *to = *from);
    padded
}

/// Sets as much of `name` as the kernel keeps.
pub(crate) fn set_name(name: &[u8]) {
    // SAFETY: the last byte is zero.
    unsafe { syscall()(libc::SYS_prctl, libc::PR_SET_NAME, padded(name).as_ptr()) };
}

/// Whether a thread with these attributes is scheduled otherwise than its creator.
///
/// # Safety
/// They are initialised, or null.
pub(crate) unsafe fn has_own_scheduling(attributes: *const libc::pthread_attr_t) -> bool {
    let (mut scheduling, mut cores) = (0, [0_u64; 16]);
    // SAFETY: the caller's promise, and each output is valid. glibc reports all cores if none are set.
    !attributes.is_null()
        && unsafe {
            libc::pthread_attr_getinheritsched(attributes, &mut scheduling);
            libc::pthread_attr_getaffinity_np(
                attributes,
                size_of_val(&cores),
                cores.as_mut_ptr().cast(),
            );
            scheduling != libc::PTHREAD_INHERIT_SCHED || cores != [u64::MAX; _]
        }
}

thread_local!(static IS_INSISTED_ON: Cell<bool> = const { Cell::new(false) });

/// Whether `pthread_create` has to give the caller an OS thread.
#[cfg(all_threads)]
pub(crate) fn is_insisted_on() -> bool {
    IS_INSISTED_ON.get()
}

/// Runs `f`, so that the threads which it starts are OS threads.
#[inline]
pub(crate) fn insisting<R>(f: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_INSISTED_ON.set(self.0);
        }
    }
    let _outer = cfg!(all_threads).then(|| Restore(IS_INSISTED_ON.replace(true)));
    f()
}

/// How often an OS thread has become one of the runtime's, and has ceased to be. Each does so while glibc counts it.
static ARRIVALS: AtomicU32 = AtomicU32::new(0);
static DEPARTURES: AtomicU32 = AtomicU32::new(0);

/// The calling OS thread, which [`spawn`] started, is the runtime's from now on, or else the program's.
pub(crate) fn count_as_own(is_own: bool) {
    if is_own { &ARRIVALS } else { &DEPARTURES }.fetch_add(1, SeqCst);
}

/// A bit for each id that the kernel can give. Only the pages that are written take memory.
static STARTED: [AtomicU32; 1 << 17] = [const { AtomicU32::new(0) }; _];

fn bit_of(os_id: u32) -> (&'static AtomicU32, u32) {
    (&STARTED[(os_id / u32::BITS) as usize % STARTED.len()], 1 << (os_id % u32::BITS))
}

/// Whether [`spawn`] has ever started a thread with this id.
pub(crate) fn has_been_own(os_id: u32) -> bool {
    let (word, bit) = bit_of(os_id);
    word.load(SeqCst) & bit != 0
}

/// Whether all the OS threads that `count` finds are the runtime's. It may say no in error.
#[cfg(all_threads)]
pub(crate) fn are_all_own(count: impl FnOnce() -> u32) -> bool {
    let (arrivals, all) = (ARRIVALS.load(SeqCst), count());
    arrivals.wrapping_sub(DEPARTURES.load(SeqCst)) == all
}

/// Starts a joinable pthread that takes no signals, and has run nothing before `run`.
///
/// # Safety
/// `run` may be called with `argument` on another thread.
unsafe fn create(
    stack_size: usize,
    run: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> io::Result<libc::pthread_t> {
    type MinStack = unsafe extern "C" fn(*const libc::pthread_attr_t) -> usize;
    static MIN_STACK: Next = Next::new(c"__pthread_get_minstack");

    // SAFETY: each value is written before it is read, and that is the function's type.
    unsafe {
        let (mut thread, mut attributes) = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        // glibc takes the thread's locals out of its stack, and they can be of any size.
        let locals = MIN_STACK.get::<MinStack>().map_or(0, |min_stack| min_stack(&attributes));
        libc::pthread_attr_setstacksize(
            &mut attributes,
            (stack_size + locals).next_multiple_of(page_size()),
        );
        let create = || libc::pthread_create(&mut thread, &attributes, run, argument);
        let error = with_all_blocked(|| insisting(create));
        libc::pthread_attr_destroy(&mut attributes);
        if error == 0 { Ok(thread) } else { Err(io::Error::from_raw_os_error(error)) }
    }
}

/// Starts an OS thread with every signal blocked. If `body` panics, the process aborts.
///
/// A thread of std's would abort the process if it found no mapping left for its signal stack.
pub(crate) fn spawn<F: FnOnce() + Send + 'static>(
    name: String,
    stack_size: usize,
    body: F,
) -> io::Result<()> {
    extern "C" fn os_thread_main<F: FnOnce()>(job: *mut c_void) -> *mut c_void {
        let (word, bit) = bit_of(id());
        word.fetch_or(bit, SeqCst);
        // SAFETY: the creator gave up the box.
        let job = unsafe {
            let job = Box::from_raw(job.cast::<(String, F)>());
            set_name(job.0.as_bytes());
            libc::pthread_detach(libc::pthread_self());
            job
        };
        // The box is freed afterwards: a carrier must be pinned before it enters the allocator.
        count_as_own(true);
        insisting(job.1);
        count_as_own(false);
        ptr::null_mut()
    }

    let job = Box::into_raw(Box::new((name, body)));
    // SAFETY: the job is `Send`, and is ours again if no thread starts.
    unsafe {
        let created = create(stack_size, os_thread_main::<F>, job.cast());
        created.map(drop).inspect_err(|_| drop(Box::from_raw(job)))
    }
}

/// Runs `body` on a new pthread that has run nothing else and takes no signals, and waits for it.
pub(crate) fn run_bare<F: FnOnce() -> R + Send, R: Send>(body: F) -> io::Result<R> {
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
        let thread = create(256 << 10, run::<F, R>, (&raw mut job).cast())?;
        // A join writes to the thread's descriptor, which `body` may be watching.
        done.wait();
        libc::pthread_join(thread, ptr::null_mut());
    }
    Ok(job.1.expect("the thread has run"))
}
