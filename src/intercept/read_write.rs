//! `read` and `write`, which must find out what kind of descriptor they were given.

use std::ffi::c_int;
use std::{mem, slice};

use libc::iovec;

use super::descriptor::status;
use super::hints::{self, Hint};
use super::slices::total_len;
use super::{Outcome, foreign_fd, is_errno, message, pipe};
use crate::driver::transfer::{Direction, MOST_SLICES};

/// # Safety
/// As for `readv` or `writev`.
pub(super) unsafe fn transfer(
    number: c_int,
    direction: Direction,
    slices: *const iovec,
    count: c_int,
) -> Outcome {
    let hint = hints::recall(number);
    if hint == Some(Hint::Other) {
        return None;
    }
    let fd = foreign_fd::borrow(number)?;
    if slices.is_null() || !(1..=MOST_SLICES).contains(&(count as usize)) {
        return None;
    }
    // SAFETY: the caller's promise.
    let slices = unsafe { slice::from_raw_parts(slices, count as usize) };
    // Unlike `recv`, an empty read never waits. An empty `write` can send a datagram.
    if !(1..=isize::MAX as usize).contains(&total_len(slices)) {
        return None;
    }
    // SAFETY: the caller's promise.
    let on_socket = || unsafe { transfer_on_socket(number, direction, slices) };
    if hint == Some(Hint::Socket) {
        let result = on_socket()?;
        if !is_errno(&result, libc::ENOTSOCK) {
            return Some(result);
        }
        hints::forget(number);
    }
    match (status(fd)?.st_mode & libc::S_IFMT, direction) {
        (libc::S_IFSOCK, _) => {
            hints::remember(number, Hint::Socket);
            on_socket()
        }
        // SAFETY: the caller's promise.
        (libc::S_IFIFO, _) => unsafe { pipe::transfer(fd, direction, slices) },
        // SAFETY: the caller's promise. An eventfd or a timerfd has no type of file.
        (0, Direction::Read) => unsafe { pipe::read_event(fd, slices) },
        (0, Direction::Write) => None,
        _ => {
            hints::remember(number, Hint::Other);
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
