//! A descriptor that becomes readable at a chosen time.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;
use std::{io, ptr};

use super::syscall::{CLOSED, adopt, timespec};

/// A timerfd on the monotonic clock. Every ring is a new edge, and it stays readable until reset.
pub(crate) struct Alarm(OwnedFd);

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        let flags = libc::TFD_CLOEXEC | libc::TFD_NONBLOCK;
        // SAFETY: the call takes no pointer, and returns a fresh descriptor.
        unsafe { adopt(libc::timerfd_create(libc::CLOCK_MONOTONIC, flags)) }.map(Self)
    }

    /// Replaces any earlier setting.
    pub(crate) fn ring_after(&self, delay: Duration) {
        let setting = libc::itimerspec {
            it_interval: timespec(Duration::ZERO),
            // Zero would switch the timer off.
            it_value: timespec(delay.max(Duration::from_nanos(1))),
        };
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
