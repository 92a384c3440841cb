//! Waits for the end of one child. The answer always comes from the kernel's own call, with `WNOHANG`.
//!
//! A cancellation does not end the wait: `Command::status` would lose its child.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use libc::{WNOHANG, pid_t};

use super::{Outcome, error, hand_over, original};
use crate::driver::syscall::{adopt, check, poll_now};
use crate::rt::bind::interrupt;
use crate::rt::io::Backoff;
use crate::rt::io::borrowed::wait_for_one;
use crate::rt::tuning::RECHECK;
use crate::rt::{self, Reason, Wait, Wake};
use crate::sys::limits;

/// The options with which a wait is for an end alone, which is all that a pidfd announces.
const FOR_AN_END: c_int = libc::__WALL | libc::__WCLONE;

/// # Safety
/// As for `wait4`.
pub(super) unsafe fn wait(
    child: pid_t,
    status: *mut c_int,
    options: c_int,
    usage: *mut libc::rusage,
) -> Outcome {
    (options & WNOHANG == 0).then_some(())?;
    if child <= 0 || options & !FOR_AN_END != 0 {
        return hand_over();
    }
    // SAFETY: the caller's promise.
    let attempt = || check(unsafe { original::wait4(child, status, options | WNOHANG, usage) });
    Some(until_reaped(child, || pidfd_of(child), attempt))
}

/// # Safety
/// As for `waitid`.
pub(super) unsafe fn wait_by_id(
    kind: libc::idtype_t,
    id: libc::id_t,
    info: *mut libc::siginfo_t,
    options: c_int,
) -> Outcome {
    (options & WNOHANG == 0).then_some(())?;
    let is_for_an_end = options & !(FOR_AN_END | libc::WNOWAIT) == libc::WEXITED;
    let pidfd = (kind == libc::P_PIDFD).then(|| super::foreign_fd::borrow(id as c_int)).flatten();
    let is_one = kind == libc::P_PID || pidfd.and_then(super::descriptor::blocking_flags).is_some();
    if !is_for_an_end || !is_one || info.is_null() {
        return hand_over();
    }
    // SAFETY: the caller's promise. The kernel writes a pid of zero if the child has yet to end.
    let attempt = || unsafe {
        check(original::waitid(kind, id, info, options | WNOHANG))
            .map(|_| (*info).si_pid() as usize)
    };
    let open = || pidfd.map_or_else(|| pidfd_of(id as pid_t), |it| it.try_clone_to_owned().ok());
    Some(until_reaped(id as pid_t, open, attempt).map(|_| 0))
}

fn pidfd_of(child: pid_t) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointer, and returns a fresh descriptor.
    unsafe { adopt(libc::syscall(libc::SYS_pidfd_open, child, 0) as c_int) }.ok()
}

/// Repeats `attempt` while it returns zero.
fn until_reaped(
    child: pid_t,
    open: impl FnOnce() -> Option<OwnedFd>,
    attempt: impl Fn() -> io::Result<usize>,
) -> io::Result<usize> {
    interrupt::begin_call();
    if let found @ 1.. = attempt()? {
        return Ok(found);
    }
    // The upper half of the descriptors is left to the program, which needs none for this on std.
    let is_spare = |fd: &OwnedFd| {
        limits::soft(libc::RLIMIT_NOFILE).is_none_or(|limit| (fd.as_raw_fd() as u64) < limit / 2)
    };
    let mut pidfd = open().filter(is_spare);
    let terms = Wait::new(Reason::Object("child", child as usize)).interruptible(false);
    let (mut recheck, mut backoff) = (Backoff::between(RECHECK), Backoff::default());
    loop {
        // A traced child's stop is reported too, and no pidfd announces that.
        let waited = pidfd.as_ref().zip(rt::io::reactor::reactor()).and_then(|(fd, reactor)| {
            wait_for_one(
                reactor,
                fd.as_fd(),
                libc::POLLIN as u32,
                false,
                terms.until(Some(recheck.next_attempt())),
            )
            .ok()
        });
        let wake = waited.map_or_else(|| backoff.pause(terms), |(wake, _)| wake);
        if wake == Wake::Interrupted {
            return Err(error(libc::EINTR));
        }
        // A child that has ended is not ours to reap until its tracer has let go.
        let has_ended = |fd: &mut OwnedFd| !matches!(poll_now(fd.as_fd(), libc::POLLIN), Ok(0));
        match attempt()? {
            0 if wake == Wake::Woken => drop(pidfd.take_if(has_ended)),
            0 => {}
            found => return Ok(found),
        }
    }
}
