//! A descriptor that becomes readable at a chosen time.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;
use std::{io, ptr};

use super::syscall::{CLOSED, adopt, timespec};

/// A timerfd on the monotonic clock. Every ring is a new edge, and it stays readable until reset.
pub(crate) struct Alarm(OwnedFd);

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer, and returns a fresh descriptor.
        unsafe { adopt(libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC)) }.map(Self)
    }

    /// Replaces any earlier setting.
    pub(crate) fn ring_after(&self, delay: Duration) {
        self.set(delay.max(Duration::from_nanos(1)));
    }

    #[cfg(virtual_threads)]
    pub(crate) fn switch_off(&self) {
        self.set(Duration::ZERO);
    }

    /// Not by `poll`, which fails in a process that has lowered its limit on descriptors to zero.
    #[cfg(virtual_threads)]
    pub(crate) fn await_ring(&self) {
        let (fd, mut rings) = (libc::c_long::from(self.0.as_raw_fd()), 0_u64);
        // SAFETY: the kernel writes at most the eight bytes of `rings`.
        let read =
            unsafe { libc::syscall(libc::SYS_read, fd, &raw mut rings, size_of_val(&rings)) };
        assert!(
            read >= 0 || io::Error::last_os_error().kind() == io::ErrorKind::Interrupted,
            "{CLOSED}"
        );
    }

    fn set(&self, delay: Duration) {
        let setting =
            libc::itimerspec { it_interval: timespec(Duration::ZERO), it_value: timespec(delay) };
        // SAFETY: the setting outlives the call, and the old one is not asked for.
        let status =
            unsafe { libc::timerfd_settime(self.0.as_raw_fd(), 0, &setting, ptr::null_mut()) };
        assert_eq!(status, 0, "{CLOSED}");
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
