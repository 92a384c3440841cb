//! Plumbing over the operating system, which knows nothing of threads or of the runtime.

#[cfg(virtual_threads)]
pub(crate) mod atomic;
pub(crate) mod fork;
#[cfg(virtual_threads)]
pub(crate) mod limits;
#[cfg(virtual_threads)]
pub(crate) mod mapping;
#[cfg(virtual_threads)]
pub(crate) mod modules;
#[cfg(virtual_threads)]
pub(crate) mod os_thread;
#[cfg(virtual_threads)]
pub(crate) mod poison;
#[cfg_attr(not(virtual_threads), allow(dead_code, reason = "only `context` prints"))]
pub(crate) mod stderr;
#[cfg(virtual_threads)]
pub(crate) mod symbol;
