//! `read` and `write`, which must find out what kind of descriptor they were given.
//!
//! Asking the kernel each time would double the cost of reading a file, so the answer is kept as a
//! hint. A wrong hint never gives a wrong result. "Socket" corrects itself, since the attempt fails
//! with `ENOTSOCK`. "Other" makes the plain call, which at worst holds a carrier: it is dropped
//! when the number is closed or reused through libc, and lapses with the kernel's next tick anyway.

use std::ffi::c_int;
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::slice;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libc::iovec;

use super::{Outcome, handlers, is_errno, loan, message, pipe, with_errno};
use crate::driver::transfer::{Direction, MOST_SLICES};
use crate::runtime::{self, current};

/// Each is a descriptor in the upper half, and [`SOCKET`] or a [`tick`] in the lower.
static HINTS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; _];

const SOCKET: u32 = 2;

fn slot(fd: c_int) -> &'static AtomicU64 {
    &HINTS[fd as usize % HINTS.len()]
}

fn hint(fd: c_int, fact: u32) -> u64 {
    (fd as u64) << 32 | u64::from(fact)
}

/// An odd number that changes every few milliseconds, and takes a few nanoseconds to read.
fn tick() -> u32 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    (time.tv_sec << 11 | time.tv_nsec >> 19) as u32 | 1
}

/// Notes that `fd` names something new, and returns it.
#[inline]
pub(super) fn opened(fd: c_int) -> c_int {
    if slot(fd).load(Relaxed) != 0 {
        slot(fd).store(0, Relaxed);
    }
    fd
}

/// Notes that `fd` is about to be closed or replaced.
#[inline]
pub(super) fn closing(fd: c_int) {
    opened(fd);
    if let Some((reactor, fd)) = runtime::reactor().zip(loan::borrow(fd))
        && reactor.is_observed(fd)
        && !current::is_pinned()
        && !handlers::is_running()
    {
        let bequeath = || {
            reactor.bequeath(fd);
            None
        };
        with_errno(bequeath, &mut 0);
    }
}

pub(super) fn status(fd: BorrowedFd<'_>) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` is valid for the write, and is read only if the call filled it.
    unsafe { (libc::fstat(fd.as_raw_fd(), status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

pub(super) fn flags(fd: BorrowedFd<'_>) -> Option<c_int> {
    // SAFETY: the call takes no pointer.
    Some(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GETFL) }).filter(|&flags| flags >= 0)
}

/// The flags of `fd`, if it is open and in blocking mode.
pub(super) fn blocking_flags(fd: BorrowedFd<'_>) -> Option<c_int> {
    flags(fd).filter(|flags| flags & libc::O_NONBLOCK == 0)
}

/// # Safety
/// As for `readv` or `writev`.
pub(super) unsafe fn transfer(
    number: c_int,
    direction: Direction,
    slices: *const iovec,
    count: c_int,
) -> Outcome {
    let known = slot(number).load(Relaxed);
    let is_socket = known == hint(number, SOCKET);
    if !is_socket && known == hint(number, tick()) {
        return None;
    }
    let fd = loan::borrow(number)?;
    if slices.is_null() || !(1..=MOST_SLICES).contains(&(count as usize)) {
        return None;
    }
    // SAFETY: the caller's promise.
    let slices = unsafe { slice::from_raw_parts(slices, count as usize) };
    // Unlike `recv`, an empty read never waits. An empty `write` can send a datagram.
    if total_len(slices) == 0 || total_len(slices) > isize::MAX as usize {
        return None;
    }
    // SAFETY: the caller's promise.
    let on_socket = || unsafe { transfer_on_socket(number, direction, slices) };
    if is_socket {
        let result = on_socket()?;
        if !is_errno(&result, libc::ENOTSOCK) {
            return Some(result);
        }
        opened(number);
    }
    match (status(fd)?.st_mode & libc::S_IFMT, direction) {
        (libc::S_IFSOCK, _) => {
            slot(number).store(hint(number, SOCKET), Relaxed);
            on_socket()
        }
        // SAFETY: the caller's promise.
        (libc::S_IFIFO, _) => unsafe { pipe::transfer(fd, direction, slices) },
        // SAFETY: the caller's promise. An eventfd or a timerfd has no type of file.
        (0, Direction::Read) => unsafe { pipe::read_event(fd, slices) },
        (0, Direction::Write) => None,
        _ => {
            slot(number).store(hint(number, tick()), Relaxed);
            None
        }
    }
}

unsafe fn transfer_on_socket(fd: c_int, direction: Direction, slices: &[iovec]) -> Outcome {
    // SAFETY: all zeroes is an empty message, and the caller vouches for the slices.
    unsafe {
        let mut header: libc::msghdr = mem::zeroed();
        (header.msg_iov, header.msg_iovlen) = (slices.as_ptr().cast_mut(), slices.len());
        match direction {
            Direction::Read => message::receive(fd, &mut header, 0),
            Direction::Write => message::send(fd, &header, 0),
        }
    }
}

pub(super) fn total_len(slices: &[iovec]) -> usize {
    slices.iter().fold(0, |total, slice| total.saturating_add(slice.iov_len))
}

/// The most that Linux moves in one call.
pub(super) const LONGEST_TRANSFER: usize = 0x7fff_f000;

/// The part of `slices` from byte `start` to [`LONGEST_TRANSFER`].
pub(super) fn rest(slices: &[iovec], start: usize) -> Vec<iovec> {
    let (mut skip, mut room) = (start, LONGEST_TRANSFER - start);
    let parts = slices.iter().map(|slice| {
        let skipped = skip.min(slice.iov_len);
        let iov_len = room.min(slice.iov_len - skipped);
        (skip, room) = (skip - skipped, room - iov_len);
        iovec { iov_base: slice.iov_base.wrapping_byte_add(skipped), iov_len }
    });
    parts.filter(|part| part.iov_len > 0).collect()
}
