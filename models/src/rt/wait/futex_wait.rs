//! Waiters take turns at being platform threads, so that a model has both kinds.

use loom::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::rt::{OnCancel, Wait};
use crate::sys::futex;

loom::lazy_static! {
    static ref IS_PLATFORM: std::sync::atomic::AtomicBool = true.into();
}

pub(crate) fn admits(wait: &Wait) -> bool {
    wait.on_cancel == OnCancel::KeepWaiting && IS_PLATFORM.fetch_not(Relaxed)
}

pub(crate) fn sleep(word: &AtomicU32, expected: u32, _: Wait) {
    futex::wait(word, expected, None);
}

pub(crate) use futex::wake_one as wake_all;
