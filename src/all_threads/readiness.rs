//! Gets the runtime ready for the first thread after `main` has begun.
//!
//! That is done on a thread of its own. The caller of `pthread_create` may be an allocator that holds
//! its lock, or a constructor that holds the loader's, and the runtime needs both to start. So the
//! caller waits only for a while, and its thread is then an OS thread.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::Instant;
use std::{mem, ptr, thread};

use crate::context::cancellation;
use crate::rt::process::setup;
use crate::rt::tuning::FIRST_SPAWN_PATIENCE;
use crate::runtime;
use crate::sys::poison::lock;
use crate::sys::{fork, os_thread};

pub(super) struct Findings {
    /// The start routine of std's threads, unless it could not be learnt.
    pub(super) std_routine: Option<usize>,
    /// Whether that gives each thread a signal stack.
    pub(super) std_guards_stacks: bool,
}

/// Stays false if the way of linking leaves the feature with no effect.
static HAS_MAIN_BEGUN: AtomicBool = AtomicBool::new(false);

/// Holds `None` if no thread can be virtual.
static FINDINGS: OnceLock<Option<Findings>> = OnceLock::new();

/// Until when callers wait, once the work has begun.
static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);
static DONE: Condvar = Condvar::new();

thread_local!(static LAST_ROUTINE: Cell<usize> = const { Cell::new(0) });

/// Earlier threads are OS threads, so that `main` can still configure the runtime.
pub(super) fn note_main() {
    HAS_MAIN_BEGUN.store(super::notice::obstacle().is_none(), Relaxed);
}

/// Called for each OS thread that is started.
pub(super) fn note_routine(routine: usize) {
    LAST_ROUTINE.set(routine);
}

pub(super) fn findings() -> Option<&'static Findings> {
    FINDINGS.get()?.as_ref()
}

/// `None` if the caller's thread has to be an OS thread.
#[inline]
pub(super) fn wait() -> Option<&'static Findings> {
    if FINDINGS.get().is_none() && HAS_MAIN_BEGUN.load(Relaxed) && !fork::is_child() {
        begin_and_wait();
    }
    findings()
}

/// Allocates nothing.
#[cold]
fn begin_and_wait() {
    let mut deadline = lock(&DEADLINE);
    let is_first = deadline.is_none();
    let end = *deadline.get_or_insert_with(|| Instant::now() + FIRST_SPAWN_PATIENCE);
    drop(deadline);
    // SAFETY: the routine takes no argument, and the id is written before it is read.
    let begin = || unsafe {
        let mut id = 0;
        libc::pthread_create(&mut id, ptr::null(), get_ready, ptr::null_mut()) == 0
            && libc::pthread_detach(id) == 0
    };
    if is_first && !os_thread::insisting(begin) {
        *lock(&DEADLINE) = None;
        return;
    }
    let patience = end.saturating_duration_since(Instant::now());
    let waited = DONE.wait_timeout_while(lock(&DEADLINE), patience, |_| FINDINGS.get().is_none());
    drop(waited.unwrap_or_else(PoisonError::into_inner));
}

extern "C" fn get_ready(_: *mut c_void) -> *mut c_void {
    let findings = os_thread::insisting(|| {
        // A failure comes again at each spawn, which reports it.
        let _ = runtime::start_for_spawn();
        let is_off = setup::started().is_some_and(|info| info.threads == runtime::Threads::Os);
        (!is_off && cancellation::prepare()).then(watch_std)
    });
    FINDINGS.get_or_init(|| findings);
    drop(lock(&DEADLINE));
    DONE.notify_all();
    ptr::null_mut()
}

/// Has std start a thread, to see how it does that.
fn watch_std() -> Findings {
    // SAFETY: this only reads the signal stack, into plain data.
    let has_signal_stack = || unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut stack) == 0 && stack.ss_flags & libc::SS_DISABLE == 0
    };
    let thread = thread::Builder::new().spawn(has_signal_stack).ok();
    Findings {
        std_routine: thread.is_some().then(|| LAST_ROUTINE.get()),
        std_guards_stacks: thread.is_some_and(|thread| thread.join().is_ok_and(|has| has)),
    }
}
