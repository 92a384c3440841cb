//! Looking up, making and accepting connections.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;

use socket2::SockRef;

use super::descriptor::{blocking_flags, opened, status};
use super::original;
use super::{Outcome, error, foreign_fd, is_errno};
use crate::driver::syscall::check;
use crate::driver::syscall::would_block;
use crate::driver::transfer::Direction;
use crate::rt::Lock;
use crate::rt::io::Gate;

/// Whether `host` has to be looked up.
///
/// # Safety
/// It is null or a C string.
pub(super) unsafe fn is_name(host: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    !host.is_null()
        && !unsafe { CStr::from_ptr(host) }.to_str().is_ok_and(|it| it.parse::<IpAddr>().is_ok())
}

/// The last attempt collects the result, and leaves the socket as the blocking call would.
///
/// # Safety
/// As for `connect`.
pub(super) unsafe fn connect(
    fd: c_int,
    peer: *const libc::sockaddr,
    peer_len: libc::socklen_t,
) -> Outcome {
    let fd = foreign_fd::borrow(fd)?;
    blocking_flags(fd)?;
    if SockRef::from(&fd).r#type().ok()? == socket2::Type::DGRAM {
        return None;
    }
    // How the kernel first said "not yet", which is also how it reports a timeout.
    let mut unfinished = None;
    let result = foreign_fd::with_call("connect", fd, Direction::Write, |call| {
        call.run_on(|fd, _| {
            // SAFETY: the caller's promise.
            let attempt = || check(unsafe { original::connect(fd.as_raw_fd(), peer, peer_len) });
            let result = in_nonblocking_mode(fd, attempt);
            match result.as_ref().map_err(|error| error.raw_os_error()) {
                Err(Some(errno @ (libc::EINPROGRESS | libc::EALREADY))) => {
                    unfinished.get_or_insert(errno);
                    Err(would_block())
                }
                Err(Some(libc::EISCONN)) if unfinished.is_some() => Ok(0),
                _ => result,
            }
        })
    });
    Some(match unfinished {
        Some(errno) if is_errno(&result, libc::EAGAIN) => Err(error(errno)),
        _ => result,
    })
}

/// `connect` has no `MSG_DONTWAIT`. The mode to go back to is read for each attempt, since a clone
/// may have changed it during the wait.
fn in_nonblocking_mode<R>(fd: BorrowedFd<'_>, attempt: impl FnOnce() -> R) -> R {
    let Some(flags) = blocking_flags(fd) else { return attempt() };
    // SAFETY: the call takes no pointer.
    let set_flags = |flags: c_int| unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_SETFL, flags) };
    set_flags(flags | libc::O_NONBLOCK);
    let result = attempt();
    set_flags(flags);
    result
}

/// With other flags `accept4` fails at once, and must not wait for a connection first.
pub(super) fn with_valid_flags(fd: c_int, flags: c_int) -> Option<c_int> {
    (flags & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == 0).then_some(fd)
}

pub(super) fn accept(fd: c_int, accept: impl Fn(c_int) -> c_int) -> Outcome {
    let fd = foreign_fd::borrow(fd)?;
    blocking_flags(fd)?;
    if !SockRef::from(&fd).is_listener().ok()? {
        return None;
    }
    Some(with_gate(status(fd)?.st_ino, |gate| {
        foreign_fd::with_call("accept", fd, Direction::Read, |call| {
            call.run_on(|fd: BorrowedFd<'_>, _| {
                gate.attempt(fd, || check(opened(accept(fd.as_raw_fd()))))
            })
        })
    }))
}

/// Duplicates of a listener share its inode, and so a gate, which lasts while any call needs it.
fn with_gate<R>(inode: libc::ino_t, body: impl FnOnce(&Gate) -> R) -> R {
    static GATES: Lock<BTreeMap<libc::ino_t, Arc<Gate>>> = Lock::new(BTreeMap::new());

    let gate = Arc::clone(GATES.lock().entry(inode).or_default());
    let result = body(&gate);
    let mut gates = GATES.lock();
    if Arc::strong_count(&gate) == 2 {
        gates.remove(&inode);
    }
    // Under the lock, so that the last to leave sees itself as the last.
    drop(gate);
    result
}
