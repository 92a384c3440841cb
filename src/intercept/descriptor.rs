//! What can be asked about a descriptor, and what is done as one is opened or closed.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::{foreign_fd, hints, in_call};
use crate::rt;

/// Notes that `fd` names something new, and returns it.
#[inline]
pub(super) fn opened(fd: c_int) -> c_int {
    hints::forget(fd);
    fd
}

/// Notes that `fd` is about to be closed or replaced. Threads that wait on it get a duplicate.
#[inline]
pub(super) fn closing(fd: c_int) {
    hints::forget(fd);
    if let Some((reactor, fd)) = rt::io::reactor::reactor().zip(foreign_fd::borrow(fd))
        && reactor.is_observed(fd)
        && !rt::is_pinned()
    {
        in_call(|| reactor.bequeath(fd));
    }
}

pub(super) fn status(fd: BorrowedFd<'_>) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` is valid for the write, and is read only if the call filled it.
    unsafe { (libc::fstat(fd.as_raw_fd(), status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

/// The flags of `fd`, if it is open and in blocking mode.
pub(super) fn blocking_flags(fd: BorrowedFd<'_>) -> Option<c_int> {
    // SAFETY: the call takes no pointer.
    let flags = unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GETFL) };
    (flags >= 0 && flags & libc::O_NONBLOCK == 0).then_some(flags)
}
