//! The one wait queue: for every address, a line of the threads that wait on it.
//!
//! A lock therefore needs no room for its waiters. They are nodes on their own stacks, so nothing
//! here allocates, and a global allocator may itself be built on these locks.

#[cfg(intercept)]
mod notes;
#[cfg(intercept)]
mod owed;
mod queue;
mod table;
#[cfg(test)]
mod tests;
mod tree;

#[cfg(intercept)]
pub(crate) use owed::wake_without_waiting;
pub(crate) use queue::{Entry, Outcome, Queue, lock, wait, wait_as, wake};
#[cfg(linux_kernel)]
pub(super) use table::{forget_all, forget_all_in_children};
pub(crate) use tree::Request;
