//! Runs a pthread's start routine on a virtual thread.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

pub(crate) use super::arch::landing::Routine;
use super::arch::landing::{__pthread_unregister_cancel, call_with_landing};
use super::cancellation;

/// `PTHREAD_CANCELED`.
const CANCELLED: *mut c_void = ptr::without_provenance_mut(usize::MAX);

thread_local!(static EXIT_VALUE: Cell<*mut c_void> = const { Cell::new(CANCELLED) });

/// Called before `pthread_exit`, which keeps the value where only glibc's own join finds it.
pub(crate) fn note_exit_value(value: *mut c_void) {
    EXIT_VALUE.set(value);
}

/// Runs `routine` until it returns, exits or is cancelled. `begin` and `end` are called on either side.
///
/// # Safety
/// As for `pthread_create`. The caller is a new virtual thread, and cancellation has been prepared for.
pub(crate) unsafe fn run(
    routine: Routine,
    argument: *mut c_void,
    begin: fn(),
    end: fn(),
) -> *mut c_void {
    let mut landing = MaybeUninit::uninit();
    // The slot's earlier threads may have left anything, and its later ones expect nothing.
    cancellation::reset();
    // SAFETY: the caller's promise. Unwinding stops below this frame, and the landing is registered
    // for as long as the routine runs.
    let ending = unsafe {
        // A new thread's cancellation is deferred, so nothing unwinds before its routine.
        begin();
        let ending = call_with_landing(landing.as_mut_ptr(), routine, argument);
        end();
        __pthread_unregister_cancel(landing.as_mut_ptr());
        ending
    };
    cancellation::reset();
    if ending.has_landed == 0 { ending.value } else { EXIT_VALUE.get() }
}
