//! All assembly: the switch, the thread pointer, and the part of a TLS block that the CPU's ABI fixes.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

pub(crate) use native::*;

#[cfg(all_threads)]
pub(crate) mod landing;
