//! Locks and channels: what vstd adds to std's behaviour, and what it must not lose under load.

mod channels;
#[cfg(virtual_threads)]
mod crowds;
mod fairness;
#[cfg(linux_kernel)]
mod process;
mod semaphore;
mod stress;
mod support;
mod types;
