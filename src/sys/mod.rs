//! Plumbing over the operating system, which knows nothing of threads or of the runtime.

pub(crate) mod fork;
#[cfg(virtual_threads)]
pub(crate) mod modules;
