//! The atomic protocols behind the public types, without their data, poisoning or unwinding.
//!
//! A lock is a word or two, and keeps its waiters in the runtime's wait queue under that word's
//! address. The `models` package checks these files with loom.

pub(super) mod barrier;
mod block;
pub(super) mod channel;
pub(super) mod condvar;
pub(crate) mod fairness;
pub(super) mod mutex;
pub(super) mod once;
mod queue;
mod rendezvous;
pub(super) mod rwlock;
pub(crate) mod select;
pub(crate) mod spin;
