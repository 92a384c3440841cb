//! Starts and joins threads of either kind.

mod awaited;
pub(crate) mod handle;
#[cfg(virtual_threads)]
pub(crate) mod life;
pub(crate) mod packet;
#[cfg(all_threads)]
pub(crate) mod pthread;
