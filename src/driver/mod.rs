//! The kernel's I/O interfaces, behind safe types that know nothing of threads.
//!
//! Only *readiness* is ever in flight, in one epoll instance. A transfer always finishes inside
//! the system call that starts it, so a carrier that gets stuck or retires strands nothing. The
//! backends differ in how transfers are made: one call each, or many in one `io_uring_enter`.

use std::fmt;

#[cfg(linux_kernel)]
pub(crate) mod alarm;
#[cfg(virtual_threads)]
pub(crate) mod epoll;
#[cfg(linux_kernel)]
pub(crate) mod flag;
#[cfg(linux_kernel)]
pub(crate) mod syscall;
#[cfg(linux_kernel)]
pub(crate) mod transfer;
#[cfg(virtual_threads)]
pub(crate) mod uring;

#[cfg(virtual_threads)]
pub(crate) use uring::probe_uring;

/// How virtual threads' socket reads and writes reach the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backend {
    /// Those of many threads share one system call, through io_uring.
    Uring,
    /// Each is a system call of its own.
    Epoll,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Backend::Uring => "io_uring",
            Backend::Epoll => "epoll",
        })
    }
}
