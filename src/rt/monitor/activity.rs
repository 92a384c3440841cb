//! Lets the one thread that watches for pinning sleep while the carriers do.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use crate::sys::notify::Notify;

/// Notified by the monitor before each tick.
pub(crate) static ACTIVITY: Notify = Notify::new();

/// Blocks until a carrier may be busy, unless `stay_up`.
pub(crate) fn await_activity(stay_up: impl FnOnce() -> bool) {
    ACTIVITY.take();
    if !stay_up() {
        ACTIVITY.wait();
    }
}

/// Ends [`await_activity`].
pub(crate) fn interrupt_watcher() {
    fence(SeqCst);
    ACTIVITY.notify();
}
