//! A *bound* thread began as a virtual one, and is a platform thread from then on.
//!
//! The scheduler gives it its carrier (`sched::secession`), and `own` makes the rest of the runtime
//! treat it so. `interrupt` lets a signal end the call in which it was parked, and
//! `pthread_cancel` does the same for a cancellation.

pub(crate) mod interrupt;
pub(crate) mod own;
#[cfg_attr(not(all_threads), path = "no_pthread_cancel.rs")]
pub(crate) mod pthread_cancel;
