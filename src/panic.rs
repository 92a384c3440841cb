//! [`std::panic`](mod@std::panic), whose default hook here also knows the names of virtual threads.

pub use std::panic::*;

pub use crate::rt::process::panic_hook::take_hook;
