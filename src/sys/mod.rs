//! Plumbing over the operating system, which knows nothing of threads or of the runtime.

pub(crate) mod atomic;
#[cfg(virtual_threads)]
pub(crate) mod errno;
pub(crate) mod fork;
pub(crate) mod futex;
#[cfg(virtual_threads)]
pub(crate) mod limits;
#[cfg(virtual_threads)]
pub(crate) mod lineage;
#[cfg(virtual_threads)]
pub(crate) mod mapping;
#[cfg(virtual_threads)]
pub(crate) mod membarrier;
#[cfg(virtual_threads)]
pub(crate) mod modules;
#[cfg(virtual_threads)]
pub(crate) mod notify;
#[cfg(virtual_threads)]
pub(crate) mod os_thread;
pub(crate) mod per_process;
#[cfg(virtual_threads)]
pub(crate) mod poison;
#[cfg(virtual_threads)]
pub(crate) mod probe;
#[cfg(virtual_threads)]
pub(crate) mod procfs;
#[cfg(virtual_threads)]
pub(crate) mod signal_mask;
pub(crate) mod stderr;
#[cfg(virtual_threads)]
pub(crate) mod symbol;
pub(crate) mod system_box;
