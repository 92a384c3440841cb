//! Starts and joins threads of either kind.

pub(crate) mod handle;
#[cfg(virtual_threads)]
pub(crate) mod life;
pub(crate) mod packet;
#[cfg(all_threads)]
pub(crate) mod pthread;
