//! What is particular to Linux, as in [`std::os::linux`].

pub use std::os::linux::*;

pub mod net;
