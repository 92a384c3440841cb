//! Waiting for descriptors, and sharing system calls between the threads that use them.

pub(crate) mod any;
mod backoff;
pub(crate) mod call;
mod gate;
pub(crate) mod shared;
mod waiter;

#[cfg(virtual_threads)]
mod batch;
#[cfg_attr(not(virtual_threads), path = "../os_only/batch_policy.rs")]
mod batch_policy;
#[cfg(virtual_threads)]
pub(crate) mod borrowed;
#[cfg(virtual_threads)]
pub(crate) mod driver;
#[cfg(virtual_threads)]
pub(crate) mod reactor;
#[cfg(virtual_threads)]
mod readiness;
#[cfg(virtual_threads)]
mod source;
#[cfg_attr(not(virtual_threads), path = "../os_only/watch.rs")]
mod watch;

pub(crate) use watch::Watch;
#[cfg(intercept)]
pub(crate) use {backoff::Backoff, gate::Gate, waiter::Waiting};
