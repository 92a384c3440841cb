//! Lets an OS thread that sleeps in `poll` hear of a cancellation or a deadline.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, mem, ptr};

/// A descriptor that is readable once it has rung.
pub(crate) struct Alarm(OwnedFd);

impl Alarm {
    pub(super) fn new() -> io::Result<Alarm> {
        // SAFETY: the call takes no pointers.
        match unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            new => Ok(Alarm(unsafe { OwnedFd::from_raw_fd(new) })),
        }
    }

    pub(super) fn ring_after(&self, delay: Duration) {
        // Zero would disarm the timer.
        let delay = delay.max(Duration::from_nanos(1));
        // SAFETY: the structure holds only integers.
        let mut timer: libc::itimerspec = unsafe { mem::zeroed() };
        timer.it_value.tv_sec = delay.as_secs().try_into().unwrap_or(i32::MAX.into());
        timer.it_value.tv_nsec = delay.subsec_nanos() as _;
        // SAFETY: `timer` is valid for the read, and the old setting is not asked for.
        let status =
            unsafe { libc::timerfd_settime(self.0.as_raw_fd(), 0, &timer, ptr::null_mut()) };
        debug_assert_eq!(status, 0, "the descriptor and the time are valid");
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
