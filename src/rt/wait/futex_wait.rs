//! Platform threads that wait for one word, and are all woken together.
//!
//! The wait queue would take a system call for each, and each could take the waker's core.

use std::sync::atomic::AtomicU32;

use super::cancel;
use crate::rt::task::pin::can_unmount;
use crate::rt::thread::registry;
use crate::rt::wake::terms::Wait;
use crate::sys::futex;

/// Whether the caller would sleep in the kernel anyway, with nothing but a wake to end `wait`.
pub(crate) fn admits(wait: &Wait) -> bool {
    !can_unmount() && !cancel::may_end(wait.on_cancel) && wait.deadline.is_none()
}

/// Sleeps while `word` holds `expected`. May return early.
pub(crate) fn sleep(word: &AtomicU32, expected: u32, wait: Wait) {
    registry::while_std_waits(wait, || futex::wait(word, expected, None));
}

pub(crate) fn wake_all(word: *const AtomicU32) {
    futex::wake(word, i32::MAX);
}
