//! The one wait queue: for every address, a line of the threads that wait on it.
//!
//! A lock therefore needs no room for its waiters. They are nodes on their own stacks, so nothing
//! here allocates, and a global allocator may itself be built on these locks.

mod held;
mod line;
#[cfg(intercept)]
mod owed_addresses;
#[cfg_attr(not(virtual_threads), path = "../../os_only/prefetch.rs")]
mod prefetch;
mod table;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use held::{Held, Seat, lend};
pub(crate) use line::{Entry, Outcome, Queue, lock, wait, wait_as, wake};
#[cfg(intercept)]
pub(crate) use line::{key_of_number, wake_without_waiting};
pub(crate) use tree::Request;
