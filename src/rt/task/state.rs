//! The scheduler's part of a task.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

use super::binding::{Binding, Home};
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
    /// For how many more turns it counts as a thread that uses much CPU, and so passes no other.
    pub(crate) heavy_for: AtomicU8,
    /// Written under the lock of the timer's shard.
    pub(crate) has_timer: AtomicBool,
    /// Its closure and its destructors have run.
    pub(crate) is_ending: AtomicBool,
    pub(crate) hold: Hold,
    pub(crate) binding: Binding,
    pub(crate) home: Home,
    /// Its `context::Pthread`, from its first turn until the slot is recycled.
    pub(crate) pthread: AtomicPtr<()>,
    /// See `sched::meter`.
    pub(crate) cpu_time: AtomicU64,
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
    /// Its `pthread_t` was needed before its first turn.
    #[cfg(all_threads)]
    Chosen(Context),
    Started(Context),
}
