//! What is particular to one operating system, as in [`std::os`].

pub use std::os::*;

#[cfg(linux_kernel)]
pub mod linux;
#[cfg(unix)]
pub mod unix;
