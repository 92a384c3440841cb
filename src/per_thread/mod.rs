//! Stands in for the libc functions that reach what the kernel keeps for each thread, so that a
//! virtual thread finds it as its own.
//!
//! | | |
//! |---|---|
//! | `exports` | the symbols, and the rule for each |
//! | `sandbox` | credentials, namespaces and filters, which *bind* their caller to its OS thread |
//! | `scheduling`, `signals`, `clocks` | calls that can also be aimed at another thread |
//! | `handlers`, `postponed` | the program's signal handlers |
//! | `mutexes` | the mutexes whose owner the kernel has to know |
//! | `names`, `joins` | the rest of what a `pthread_t` is for |
//! | `target`, `call` | whom a call is aimed at, and passing it on |

mod call;
mod clocks;
pub(crate) mod exports;
mod handlers;
mod joins;
mod mutexes;
mod names;
#[cfg(intercept)]
mod postponed;
mod sandbox;
mod scheduling;
mod signals;
mod target;

pub(crate) use exports::keep_linked;
pub(crate) use joins::make_joinable;
#[cfg(intercept)]
pub(crate) use {handlers::run_postponed, postponed::Room};
