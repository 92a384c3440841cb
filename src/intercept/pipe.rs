//! Pipes, whose flags are shared with other processes and so must stay as they are.
//!
//! An attempt passes `RWF_NOWAIT`. The kernel keeps a write of up to `PIPE_BUF` bytes whole under
//! that too. Named pipes, and all pipes before Linux 6.4, refuse the flag. There the attempt opens
//! the pipe once more, in non-blocking mode, unless `poll` shows that the plain call will not wait.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

use libc::iovec;

use super::descriptor::blocking_flags;
use super::foreign_fd::with_shielded_call;
use super::original;
use super::slices::{LONGEST_TRANSFER, rest, total_len};
use super::{Outcome, is_errno};
use crate::driver::syscall::{check, poll_now};
use crate::driver::transfer::Direction;
use crate::rt::{self, pinned};

/// A cancellation does not end it: `println!` would panic.
///
/// # Safety
/// As for `readv` or `writev`.
pub(super) unsafe fn transfer(
    fd: BorrowedFd<'_>,
    direction: Direction,
    slices: &[iovec],
) -> Outcome {
    let name = if direction == Direction::Read { "read" } else { "write" };
    // SAFETY: the caller's promise, which covers any part of the slices.
    let attempt = |fd: BorrowedFd<'_>, slices: &[iovec]| unsafe { attempt(fd, direction, slices) };
    Some(with_shielded_call(name, fd, direction, |call| {
        let moved = call.run_on(|fd, _| attempt(fd, slices))?;
        if direction == Direction::Read {
            return Ok(moved);
        }
        let goal = total_len(slices).min(LONGEST_TRANSFER);
        Ok(call.go_on(moved, goal, |fd, _, done| attempt(fd, &rest(slices, done))))
    }))
}

/// Reads an eventfd, a timerfd or the like, if its kind knows `RWF_NOWAIT`.
///
/// # Safety
/// As for `readv`.
pub(super) unsafe fn read_event(fd: BorrowedFd<'_>, slices: &[iovec]) -> Outcome {
    let result = with_shielded_call("read", fd, Direction::Read, |call| {
        // SAFETY: the caller's promise.
        call.run_on(|fd, _| unsafe { without_waiting(fd, Direction::Read, slices) })
    });
    Some(result).filter(|result| !is_refused(result))
}

/// `EPERM` and `ENOSYS` are how a sandbox refuses a call that it does not know.
fn is_refused(result: &io::Result<usize>) -> bool {
    [libc::EOPNOTSUPP, libc::ENOSYS, libc::EPERM].iter().any(|&errno| is_errno(result, errno))
}

unsafe fn without_waiting(
    fd: BorrowedFd<'_>,
    direction: Direction,
    slices: &[iovec],
) -> io::Result<usize> {
    let call = if direction == Direction::Read { original::preadv2 } else { original::pwritev2 };
    // SAFETY: the caller vouches for the slices.
    check(unsafe { call(fd.as_raw_fd(), slices.as_ptr(), slices.len() as _, -1, libc::RWF_NOWAIT) })
}

unsafe fn attempt(fd: BorrowedFd<'_>, direction: Direction, slices: &[iovec]) -> io::Result<usize> {
    // SAFETY: the caller vouches for the slices.
    let result = unsafe { without_waiting(fd, direction, slices) };
    if !is_refused(&result) {
        return result;
    }
    let call = if direction == Direction::Read { original::readv } else { original::writev };
    // SAFETY: as above.
    let plain = |fd| check(unsafe { call(fd, slices.as_ptr(), slices.len() as _) });
    let is_ready = |events| poll_now(fd, events).is_ok_and(|found| found != 0);
    let will_not_wait = match direction {
        Direction::Read => is_ready(libc::POLLIN),
        Direction::Write => total_len(slices) <= libc::PIPE_BUF && is_ready(libc::POLLOUT),
    };
    let flags = if will_not_wait { None } else { blocking_flags(fd) };
    // `poll` is no guide to the rest: a pipe that it calls full may have room in its last page.
    match flags.map(|flags| pinned(|| reopen(fd, direction, flags))) {
        Some(Ok(twin)) => plain(twin.as_raw_fd()),
        Some(Err(_)) => {
            rt::sched::release_processor();
            plain(fd.as_raw_fd())
        }
        None => rt::may_block(|| plain(fd.as_raw_fd())),
    }
}

fn reopen(fd: BorrowedFd<'_>, direction: Direction, flags: i32) -> io::Result<File> {
    let twin = File::options()
        .read(direction == Direction::Read)
        .write(direction == Direction::Write)
        .custom_flags(libc::O_NONBLOCK)
        .open(format!("/proc/thread-self/fd/{}", fd.as_raw_fd()))?;
    if flags & libc::O_DIRECT != 0 {
        let packets = libc::O_DIRECT | libc::O_NONBLOCK;
        // SAFETY: the call takes no pointer.
        check(unsafe { libc::fcntl(twin.as_raw_fd(), libc::F_SETFL, packets) })?;
    }
    Ok(twin)
}
