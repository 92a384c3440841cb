//! Virtual threads as a drop-in for std.

pub use std::*;

pub mod alloc;
pub mod concurrent;
#[cfg(virtual_threads)]
mod context;
mod driver;
#[cfg(intercept)]
mod intercept;

pub mod net;
pub mod os;
#[cfg(virtual_threads)]
pub mod panic;
pub mod runtime;
pub mod sync;
pub mod thread;
pub mod time;
