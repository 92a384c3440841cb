//! Virtual threads as a drop-in for std.

pub use std::*;

pub mod runtime;
pub mod thread;
pub mod time;
