//! A descriptor that any thread can make readable.

use std::ffi::c_long;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use super::syscall::adopt;

/// An eventfd: readable from `raise` until `lower`. Every `raise` is a new edge.
pub(crate) struct Flag(OwnedFd);

impl Flag {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer, and returns a fresh descriptor.
        unsafe { adopt(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK)) }.map(Self)
    }

    /// Async-signal-safe. It could fail, and touch `errno`, only after 2^64 raises.
    pub(crate) fn raise(&self) {
        let (fd, one) = (c_long::from(self.0.as_raw_fd()), 1_u64);
        // SAFETY: the kernel reads the eight bytes of `one`.
        unsafe { libc::syscall(libc::SYS_write, fd, &raw const one, size_of_val(&one)) };
    }

    #[cfg(virtual_threads)]
    pub(crate) fn lower(&self) {
        let (fd, mut count) = (c_long::from(self.0.as_raw_fd()), 0_u64);
        // SAFETY: the kernel writes at most the eight bytes of `count`.
        unsafe { libc::syscall(libc::SYS_read, fd, &raw mut count, size_of_val(&count)) };
    }
}

impl AsFd for Flag {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
