//! POSIX semaphores that are private to the process.

use std::ffi::c_int;

use libc::sem_t;

use super::layout;
use super::line::{Kind, Limit, Line};
use super::original;
use crate::intercept::{Outcome, can_unmount, error, hand_over, with_errno};

/// # Safety
/// As for `sem_clockwait`.
#[inline]
pub(super) unsafe fn wait(
    semaphore: *mut sem_t,
    limit: Limit,
    in_glibc: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let unmounting = || with_errno(|| unsafe { wait_in_line(semaphore, limit) });
    can_unmount().then(unmounting).flatten().map_or_else(in_glibc, |returned| returned as c_int)
}

unsafe fn wait_in_line(semaphore: *mut sem_t, limit: Limit) -> Outcome {
    // SAFETY: the caller's promise.
    let (end, take) = unsafe { (limit.end()?, || original::sem_trywait(semaphore) == 0) };
    if take() {
        return Some(Ok(0));
    }
    // SAFETY: as above.
    if unsafe { layout::learnt()?.shared_semaphore.is_on(semaphore) } {
        return hand_over();
    }
    crate::rt::bind::interrupt::begin_call();
    let attempt = || if take() { 0 } else { libc::EBUSY };
    Some(match Line::of(semaphore, Kind::Semaphore).acquire(end, attempt, || true) {
        0 => Ok(0),
        errno => Err(error(errno)),
    })
}

/// Async-signal-safe.
///
/// # Safety
/// As for `sem_post`.
#[inline]
pub(super) unsafe fn post(semaphore: *mut sem_t) -> c_int {
    // SAFETY: the caller's promise.
    let returned = unsafe { original::sem_post(semaphore) };
    let line = Line::of(semaphore, Kind::Semaphore);
    if returned == 0 && line.announce() {
        // SAFETY: a thread waits for it.
        line.serve(|_| unsafe { original::sem_trywait(semaphore) } == 0);
    }
    returned
}
