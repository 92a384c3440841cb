//! Condition variables. A notification goes to glibc's waiters and to the line alike, so where both
//! have threads a signal wakes two, which POSIX allows.

use std::ffi::c_int;

use libc::pthread_cond_t;

use super::layout;
use super::line::{Kind, Limit, Line};
use super::mutex::Mutex;
use crate::intercept::{can_unmount, in_call};
use crate::rt::wait::moment::Moment;
use crate::rt::{self, wait_queue};

/// The clock that `pthread_cond_timedwait` reads.
///
/// # Safety
/// `condvar` is initialised.
#[inline]
pub(super) unsafe fn clock_of(condvar: *mut pthread_cond_t) -> libc::clockid_t {
    // Only a thread that can unmount needs the answer, and any other may be inside the lookup.
    let layout = can_unmount().then(layout::learnt).flatten();
    // SAFETY: the caller's promise.
    let is_monotonic = layout.is_some_and(|it| unsafe { it.monotonic_condvar.is_on(condvar) });
    if is_monotonic { libc::CLOCK_MONOTONIC } else { libc::CLOCK_REALTIME }
}

/// # Safety
/// As for `pthread_cond_clockwait`.
#[inline]
pub(super) unsafe fn wait(
    condvar: *mut pthread_cond_t,
    mutex: Mutex,
    limit: Limit,
    in_glibc: impl FnOnce() -> c_int,
) -> c_int {
    if can_unmount() {
        // SAFETY: the caller's promise.
        let (is_private, end) = unsafe {
            (layout::learnt().is_some_and(|it| !it.shared_condvar.is_on(condvar)), limit.end())
        };
        if let Some(end) = end.filter(|_| is_private) {
            return in_call(|| wait_in_line(Line::of(condvar, Kind::Condvar), mutex, end));
        }
        in_call(rt::sched::release_processor);
    }
    mutex.leave_to_glibc();
    let result = in_glibc();
    if result != libc::EPERM {
        mutex.vouch();
    }
    result
}

/// Never touches the condition variable, which may be destroyed as soon as it has been notified.
fn wait_in_line(line: Line, mutex: Mutex, end: Option<Moment>) -> c_int {
    let watch = line.events().watch();
    let seen = watch.changes();
    if let error @ 1.. = mutex.unlock() {
        return error;
    }
    let result = loop {
        match wait_queue::wait(line.key(), line.terms(end), || watch.changes() == seen) {
            wait_queue::Outcome::TimedOut if end.is_some_and(Moment::has_come) => {
                break libc::ETIMEDOUT;
            }
            wait_queue::Outcome::TimedOut => {}
            _ => break 0,
        }
    };
    drop(watch);
    match mutex.lock_again() {
        0 => result,
        error => error,
    }
}

/// Follows glibc's own notification. The waiters' mutex orders it after their watch.
#[inline]
pub(super) fn notify(condvar: *mut pthread_cond_t, limit: usize) {
    let line = Line::of(condvar, Kind::Condvar);
    if line.events().announce() {
        line.wake(limit);
    }
}
