//! Timers that nudge virtual threads, and a coarse clock for dumps.

pub(crate) mod clock;
#[cfg(virtual_threads)]
mod shards;
#[cfg(virtual_threads)]
mod timer_queue;
#[cfg_attr(not(virtual_threads), path = "../os_only/timers.rs")]
pub(crate) mod timers;
