//! How a thread of either kind blocks, and what may end that early: the one way to block, the wait
//! queue on top of it, and the regions in which a thread can be cancelled.

pub(crate) mod bell;
mod block;
mod blocker;
pub(crate) mod cancel;
pub(crate) mod futex_wait;
#[cfg(virtual_threads)]
pub(crate) mod moment;
pub(crate) mod queue;
pub(crate) mod semaphore;
mod sleep;
#[cfg_attr(not(virtual_threads), path = "../os_only/turns.rs")]
pub(crate) mod turns;
