//! One read or write on a socket, described so that either backend can make it.

use std::ffi::c_int;
use std::io::{self, IoSliceMut};
use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use socket2::{SockAddr, SockRef};

use super::syscall::check;

/// Which way bytes move, and so which readiness a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

/// A `recv` or a `send`, borrowing its socket and its buffer.
pub(crate) struct Transfer<'a> {
    pub(crate) fd: BorrowedFd<'a>,
    pub(crate) direction: Direction,
    /// Written through only if the direction is `Read`.
    pub(crate) buffer: *mut [u8],
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: the pointer stands for a `&'a [u8]` or a `&'a mut [u8]`, and both are `Send`.
unsafe impl Send for Transfer<'_> {}

impl<'a> Transfer<'a> {
    #[inline]
    pub(crate) fn recv(fd: BorrowedFd<'a>, buffer: &'a mut [u8]) -> Self {
        Self { fd, direction: Direction::Read, buffer, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn send(fd: BorrowedFd<'a>, buffer: &'a [u8]) -> Self {
        let buffer = ptr::from_ref(buffer).cast_mut();
        Self { fd, direction: Direction::Write, buffer, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.buffer.len()
    }

    /// The call's flags, but for the one that says whether it may wait.
    #[inline]
    pub(super) fn flags(&self) -> c_int {
        if self.direction == Direction::Write { libc::MSG_NOSIGNAL } else { 0 }
    }

    /// Makes the transfer if that needs no wait. libc's wrappers are bypassed, since as points of
    /// pthread cancellation they cost two atomic operations, and `errno` a cache line.
    #[cfg(virtual_threads)]
    #[inline(always)]
    pub(crate) fn attempt(&mut self) -> io::Result<usize> {
        let call = match self.direction {
            Direction::Read => libc::SYS_recvfrom,
            Direction::Write => libc::SYS_sendto,
        };
        let flags = self.flags() | libc::MSG_DONTWAIT;
        let (fd, start) = (self.fd.as_raw_fd() as usize, self.buffer.expose_provenance());
        // SAFETY: the buffer's borrow is live, and unique if the call writes to it.
        let returned =
            unsafe { crate::context::syscall(call, [fd, start, self.len(), flags as usize, 0, 0]) };
        usize::try_from(returned).map_err(|_| io::Error::from_raw_os_error(-returned as i32))
    }

    #[cfg(not(virtual_threads))]
    pub(crate) fn attempt(&mut self) -> io::Result<usize> {
        self.perform(libc::MSG_DONTWAIT)
    }

    /// Makes the transfer with a system call of its own.
    #[inline]
    pub(crate) fn perform(&mut self, flags: c_int) -> io::Result<usize> {
        let (fd, start, len) = (self.fd.as_raw_fd(), self.buffer.cast(), self.len());
        let flags = flags | self.flags();
        check(match self.direction {
            // SAFETY: `recv` took the buffer as a unique borrow, which is still live.
            Direction::Read => unsafe { libc::recv(fd, start, len, flags) },
            // SAFETY: the buffer's borrow is still live, and it is only read.
            Direction::Write => unsafe { libc::send(fd, start, len, flags) },
        })
    }
}

/// Copies what there is to read, and leaves it there.
pub(crate) fn peek(fd: BorrowedFd<'_>, buffer: &mut [u8], flags: c_int) -> io::Result<usize> {
    Transfer::recv(fd, buffer).perform(flags | libc::MSG_PEEK)
}

/// The kernel refuses more slices than this in one call. std, too, passes only the first so many.
pub(crate) const MOST_SLICES: usize = libc::UIO_MAXIOV as usize;

/// Receives into each of `slices` in turn.
pub(crate) fn recv_vectored(
    fd: BorrowedFd<'_>,
    slices: &mut [IoSliceMut<'_>],
    flags: c_int,
) -> io::Result<usize> {
    // SAFETY: all zeroes is an empty message.
    let mut message: libc::msghdr = unsafe { mem::zeroed() };
    message.msg_iov = slices.as_mut_ptr().cast();
    message.msg_iovlen = slices.len() as _;
    // SAFETY: an `IoSliceMut` is an `iovec`, for memory that may be written.
    check(unsafe { libc::recvmsg(fd.as_raw_fd(), &mut message, flags) })
}

/// Receives a datagram and its sender's address.
pub(crate) fn recv_from(
    fd: BorrowedFd<'_>,
    buffer: &mut [u8],
    flags: c_int,
) -> io::Result<(usize, SockAddr)> {
    // SAFETY: socket2 promises to write only initialised bytes.
    let buffer = unsafe { &mut *(ptr::from_mut(buffer) as *mut [MaybeUninit<u8>]) };
    SockRef::from(&fd).recv_from_with_flags(buffer, flags)
}
