//! The runtime that carries virtual threads: its settings, its status, and dumps of its threads.
//!
//! No program needs this module. The runtime starts by itself at the first spawn.

// Much of the runtime serves only virtual threads.
#![cfg_attr(not(virtual_threads), allow(dead_code, unused_imports))]

#[cfg(intercept)]
pub(crate) mod allocator;
pub(crate) mod atomic;
mod blocker;
pub(crate) mod cancel;
mod clock;
pub(crate) mod crowd;
pub(crate) mod current;
mod exit_hook;
pub(crate) mod family;
#[cfg(linux_kernel)]
mod fork_hook;
mod futex;
pub(crate) mod group;
pub(crate) mod inherit;
#[cfg(linux_kernel)]
pub(crate) mod io;
mod lock;
mod packet;
#[cfg(virtual_threads)]
pub(crate) mod panic_hook;
mod parker;
pub(crate) mod per_process;
pub(crate) mod record;
#[cfg_attr(not(virtual_threads), path = "no_scheduler.rs")]
mod scheduler;
pub(crate) mod semaphore;
pub(crate) mod settings;
mod setup;
mod signal;
pub(crate) mod sink;
pub(crate) mod spawn;
pub(crate) mod survey;
mod system_box;
mod wait;
pub(crate) mod wait_queue;
mod waker;
mod warning;

pub use crate::driver::Backend;
pub(crate) use current::{can_unmount, is_pinned, pinned};
pub(crate) use lock::{Lock, LockGuard};
pub(crate) use packet::__rust_begin_short_backtrace;
pub(crate) use scheduler::{
    checkpoint, checkpoint_outside_handlers, may_block, spin_is_useful, yield_now,
};
#[cfg(unix)]
pub(crate) use scheduler::{note_join, with_signals_blocked};
pub(crate) use wait::{OnCancel, Reason, Wait, Wake, deadline_after};
pub(crate) use waker::{Event, Waker};
pub(crate) use warning::warn;

#[cfg(virtual_threads)]
pub(crate) use scheduler::{batch, reactor};
pub use settings::{Builder, StackGuard, Threads};
pub use setup::{Info, info};

observers!();

/// Runs `f`, which is about to block in a way that vstd cannot see, and lets other virtual threads
/// have the processor at once.
///
/// It is never needed for correctness: without it the runtime notices a blocked carrier within
/// about a millisecond. `f` runs right here, on the calling thread, so it need not be `Send`.
///
/// ```
/// let settings = vstd::runtime::blocking(|| std::fs::read_to_string("Cargo.toml"));
/// ```
pub fn blocking<R>(f: impl FnOnce() -> R) -> R {
    scheduler::release_processor();
    f()
}

/// The number of the carrier under the calling virtual thread, or `None` on an OS thread. It can
/// change at any call that blocks, so it is of use only for diagnosis.
#[must_use]
pub fn current_carrier() -> Option<usize> {
    scheduler::current_carrier()
}
