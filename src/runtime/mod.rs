//! Settings and status of the runtime that carries virtual threads.

#![allow(dead_code, unused_imports)]

pub(crate) mod atomic;
mod blocker;
pub(crate) mod cancel;
pub(crate) mod current;
mod exit_hook;
mod futex;
pub(crate) mod group;
#[cfg(linux_kernel)]
pub(crate) mod io;
mod lock;
mod packet;
mod parker;
pub(crate) mod record;
#[path = "no_scheduler.rs"]
mod scheduler;
pub(crate) mod spawn;
mod wait;
mod waker;

pub use crate::driver::Backend;
pub(crate) use current::{can_unmount, pinned};
pub(crate) use lock::{Lock, LockGuard};
pub(crate) use scheduler::{checkpoint, may_block, spin_is_useful, yield_now};
pub(crate) use wait::{OnCancel, Reason, Wait, Wake, deadline_after};
pub(crate) use waker::{Event, Waker, WakerSlot};

#[cfg(virtual_threads)]
pub(crate) fn reactor() -> Option<&'static io::Reactor> {
    None
}

#[cfg(virtual_threads)]
pub(crate) fn batch() -> Option<&'static io::Batch> {
    None
}
