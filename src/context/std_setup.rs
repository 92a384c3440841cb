//! Spares a virtual thread what std does to report a stack overflow, which vstd reports by itself.
//!
//! std asks for the bounds of the stack, and lists them under a global lock. It then maps a signal
//! stack, unless there is one. So its first question gets no answer, and its second a yes.

use std::cell::Cell;

thread_local!(static IS_UNDER_WAY: Cell<bool> = const { Cell::new(false) });

/// The calling virtual thread is about to run std's start routine, which will ask both questions.
pub(crate) fn expect() {
    IS_UNDER_WAY.set(true);
}

pub(super) fn is_under_way() -> bool {
    IS_UNDER_WAY.get()
}

/// Answers `sigaltstack` if the caller is std, and says whether it was.
///
/// # Safety
/// As for `sigaltstack`.
pub(super) unsafe fn answer(old: *mut libc::stack_t) -> bool {
    let is_std = IS_UNDER_WAY.replace(false) && !old.is_null();
    if is_std {
        // SAFETY: the caller's promise.
        unsafe { old.write(std::mem::zeroed()) };
    }
    is_std
}
