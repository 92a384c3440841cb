//! What is particular to Unix, as in [`std::os::unix`].

pub use std::os::unix::*;

#[cfg(linux_kernel)]
pub mod net;
pub mod thread;

/// The extension traits, for a glob import.
pub mod prelude {
    pub use std::os::unix::prelude::*;

    pub use super::thread::JoinHandleExt;
}
