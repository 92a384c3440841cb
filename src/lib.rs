//! Virtual threads as a drop-in for std.

pub use std::*;
