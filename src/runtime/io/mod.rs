//! Waiting for descriptors, and sharing system calls between the threads that use them.

mod backoff;
pub(crate) mod call;
mod gate;
pub(crate) mod shared;
mod waiter;

#[cfg(virtual_threads)]
mod batch;
#[cfg(intercept)]
mod borrowed;
#[cfg(virtual_threads)]
mod reactor;
#[cfg(virtual_threads)]
mod readiness;
#[cfg(virtual_threads)]
mod source;
#[cfg_attr(not(virtual_threads), path = "no_watch.rs")]
mod watch;

pub(crate) use backoff::Backoff;
#[cfg(intercept)]
pub(crate) use borrowed::{wait_for_any, wait_for_one};
pub(crate) use gate::Gate;
pub(crate) use waiter::{Waiter, Waiting};
pub(crate) use watch::Watch;
#[cfg(not(virtual_threads))]
pub(crate) use watch::transfer;
#[cfg(virtual_threads)]
pub(crate) use {
    batch::{Batch, transfer},
    reactor::{Causes, Events, Reactor},
};
