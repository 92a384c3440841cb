//! Single system calls that neither std nor socket2 offers in the form needed.

use std::ffi::{c_int, c_short};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;
use std::time::Duration;

/// The only reason for which a call on the runtime's own descriptors fails.
pub(crate) const CLOSED: &str = "one of vstd's own descriptors was closed by other code";

pub(crate) fn would_block() -> io::Error {
    io::Error::from_raw_os_error(libc::EAGAIN)
}

/// Turns C's "negative, see `errno`" into a `Result`.
#[inline]
pub(crate) fn check(returned: impl TryInto<usize>) -> io::Result<usize> {
    returned.try_into().map_err(|_| io::Error::last_os_error())
}

/// Takes ownership of what a descriptor-creating call returned.
///
/// # Safety
/// `returned` must be negative, or a descriptor that nothing else owns.
pub(crate) unsafe fn adopt(returned: c_int) -> io::Result<OwnedFd> {
    // SAFETY: it is not negative here, so the caller vouches for it.
    check(returned).map(|_| unsafe { OwnedFd::from_raw_fd(returned) })
}

/// Asks [`poll`] for `events` on `fd`.
pub(crate) fn poll_entry(fd: BorrowedFd<'_>, events: c_short) -> libc::pollfd {
    libc::pollfd { fd: fd.as_raw_fd(), events, revents: 0 }
}

/// Sleeps in the kernel until an entry is ready, and returns how many are.
pub(crate) fn poll(entries: &mut [libc::pollfd], timeout: Option<Duration>) -> io::Result<usize> {
    let timeout = timeout.map(timespec);
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: the entries are a live slice of that length, and the timeout is null or live.
    check(unsafe { libc::ppoll(entries.as_mut_ptr(), entries.len() as _, timeout, ptr::null()) })
}

/// Which of `events` hold for `fd` right now. Errors and hang-ups are always included.
pub(crate) fn poll_now(fd: BorrowedFd<'_>, events: c_short) -> io::Result<c_short> {
    let mut entry = poll_entry(fd, events);
    loop {
        // SAFETY: one live entry is passed, and one is announced.
        match check(unsafe { libc::poll(&mut entry, 1, 0) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(|_| entry.revents),
        }
    }
}

/// How many bytes a blocking read of the stream socket `fd` waits for (`SO_RCVLOWAT`).
pub(crate) fn low_water_mark(fd: BorrowedFd<'_>) -> io::Result<usize> {
    let mut mark: c_int = 0;
    let mut len = size_of_val(&mark) as libc::socklen_t;
    let (fd, out) = (fd.as_raw_fd(), (&raw mut mark).cast());
    // SAFETY: `out` points to `len` writable bytes.
    check(unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_RCVLOWAT, out, &mut len) })?;
    Ok(mark.max(1) as usize)
}

/// Saturates, since the kernel treats any far time as never.
pub(super) fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: duration.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: duration.subsec_nanos() as _,
    }
}
