//! The scheduler's part of a task.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use super::hold::Hold;
use crate::context::{Context, Modes, Reservation};
use crate::sys::signal_mask::Mask;

#[derive(Default)]
pub(crate) struct Scheduling {
    /// Only the holder of the `Runnable` touches this.
    pub(super) machine: UnsafeCell<Machine>,
    /// The injector's link. While the thread is parked, it points to its wait instead.
    pub(crate) link: AtomicPtr<()>,
    pub(crate) position: AtomicU32,
    /// A joiner pulled this thread ahead, and should follow it at once.
    pub(crate) promoted: AtomicBool,
    /// A platform thread waits for its end.
    pub(crate) has_platform_joiner: AtomicBool,
    /// Its latest turn lasted long enough for the monitor to notice.
    pub(crate) is_hog: AtomicBool,
    /// Written under the lock of the timer's shard.
    pub(crate) has_timer: AtomicBool,
    /// An OS thread spawned it.
    pub(crate) is_from_outside: AtomicBool,
    /// Its closure and its destructors have run.
    pub(crate) is_ending: AtomicBool,
    pub(crate) hold: Hold,
}

#[derive(Default)]
pub(crate) struct Machine {
    pub(crate) stack: Stack,
    pub(crate) signal_mask: Mask,
}

#[derive(Default)]
pub(crate) enum Stack {
    #[default]
    None,
    Reserved(Reservation, Modes),
    Bound(Context),
}
