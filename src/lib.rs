//! Virtual threads as a drop-in for std.

pub use std::*;

pub mod alloc;
pub mod concurrent;
#[cfg(virtual_threads)]
mod context;
mod driver;
#[cfg(intercept)]
mod intercept;
mod observe;

/// The part of `vstd::runtime` that is built on the runtime, which names no layer above itself.
macro_rules! observers {
    () => {
        use crate::observe::start as start_observers;
        pub use crate::observe::{diagnostics, dump, stats, subscribe};
    };
}

pub mod net;
pub mod os;
#[cfg(virtual_threads)]
pub mod panic;
pub mod runtime;
pub mod sync;
pub mod thread;
pub mod time;

#[cfg(doctest)]
#[doc = include_str!("../docs/porting.md")]
struct PortingGuide;
