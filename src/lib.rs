//! Virtual threads as a drop-in for std.

pub use std::*;

#[cfg(virtual_threads)]
#[allow(dead_code, unused_imports)]
mod context;
mod driver;

pub mod net;
pub mod os;
pub mod runtime;
pub mod thread;
pub mod time;
