//! The `recv` and `send` families. Each attempt is `recvmsg` or `sendmsg`, with `MSG_DONTWAIT`.

use std::ffi::{c_int, c_uint};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{io, iter, mem, ptr, slice};

use libc::{MSG_DONTWAIT, iovec, mmsghdr, msghdr, sockaddr, socklen_t};
use socket2::{SockRef, Type};

use super::descriptor::blocking_flags;
use super::foreign_fd::{self, ForeignFd};
use super::original;
use super::slices::{LONGEST_TRANSFER, rest, total_len};
use super::{Outcome, hand_over, is_errno};
use crate::driver::syscall::would_block;
use crate::driver::syscall::{check, low_water_mark};
use crate::driver::transfer::{Direction, MOST_SLICES};
use crate::rt::io::call::{Attempt, Call, has_ended};

const NEVER_WAITS: c_int = MSG_DONTWAIT | libc::MSG_ERRQUEUE;

/// With these, several attempts would not add up to one call.
const INDIVISIBLE: c_int = libc::MSG_OOB | libc::MSG_FASTOPEN | libc::MSG_ZEROCOPY;

fn header_for(slice: &mut iovec, peer: *const sockaddr, peer_len: socklen_t) -> msghdr {
    // SAFETY: all zeroes is an empty message.
    let empty = unsafe { mem::zeroed() };
    let msg_name = peer.cast_mut().cast();
    msghdr { msg_iov: slice, msg_iovlen: 1, msg_name, msg_namelen: peer_len, ..empty }
}

/// # Safety
/// The kernel has accepted `header`.
unsafe fn slices_of<'a>(header: &msghdr) -> &'a [iovec] {
    if header.msg_iovlen == 0 {
        &[]
    } else {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(header.msg_iov, header.msg_iovlen) }
    }
}

fn is_stream(fd: BorrowedFd<'_>) -> bool {
    SockRef::from(&fd).r#type().is_ok_and(|kind| kind == Type::STREAM)
}

/// For a call that only the kernel can make.
fn in_kernel(fd: BorrowedFd<'_>) -> Outcome {
    blocking_flags(fd).and_then(|_| hand_over())
}

/// # Safety
/// As for `recvfrom`.
pub(super) unsafe fn receive_from(
    fd: c_int,
    mut slice: iovec,
    flags: c_int,
    peer: *mut sockaddr,
    peer_len: *mut socklen_t,
) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe {
        let room = if peer.is_null() { 0 } else { *peer_len.as_ref()? };
        let mut header = header_for(&mut slice, peer, room);
        let result = receive(fd, &mut header, flags)?;
        if result.is_ok() && !peer.is_null() {
            *peer_len = header.msg_namelen;
        }
        Some(result)
    }
}

/// # Safety
/// As for `recvmsg`.
pub(super) unsafe fn receive(fd: c_int, header: &mut msghdr, flags: c_int) -> Outcome {
    if flags & (NEVER_WAITS | libc::MSG_OOB) != 0 {
        return None;
    }
    let asked = *header;
    // SAFETY: the caller's promise, which covers any part of the slices.
    let attempt = |fd: BorrowedFd<'_>, header: &mut msghdr, how: Attempt| unsafe {
        check(original::recvmsg(fd.as_raw_fd(), header, flags | how.flags()))
    };
    // SAFETY: it is asked only after an attempt has got as far as finding no data.
    let must_finish = |fd: BorrowedFd<'_>| awaits_exec(fd, total_len(unsafe { slices_of(&asked) }));
    let foreign =
        ForeignFd::new(foreign_fd::borrow(fd)?, Direction::Read).finishing_if(&must_finish);
    Some(foreign.call("read", |call| {
        let first = call.run_on(|fd, how| attempt(fd, header, how));
        if first.is_err() && !is_errno(&first, libc::EAGAIN) {
            return first;
        }
        // SAFETY: the attempt succeeded, or got as far as finding no data.
        let room = total_len(unsafe { slices_of(&asked) });
        let received = match first {
            Err(error) if room == 0 => return call.end_empty_read(error),
            result => result?,
        };
        let goal = least_read(call.fd(), received, room, flags);
        if received >= goal {
            return Ok(received);
        }
        let read = ShortRead { asked, header, received, goal };
        let is_peek = flags & libc::MSG_PEEK != 0;
        // SAFETY: the first attempt succeeded.
        Ok(unsafe {
            if is_peek { read.peek_on(call, attempt) } else { read.read_on(call, attempt) }
        })
    }))
}

/// Whether a read has the form of those in which std's `Command` hears from a child that it has
/// forked. An error there makes std panic, and the child is lost.
fn awaits_exec(fd: BorrowedFd<'_>, room: usize) -> bool {
    const LONGEST_REPORT: usize = 8;
    let socket = SockRef::from(&fd);
    room <= LONGEST_REPORT
        && socket.r#type().is_ok_and(|kind| kind == Type::SEQPACKET)
        && [socket.local_addr(), socket.peer_addr()]
            .iter()
            .all(|end| end.as_ref().is_ok_and(|it| it.is_unnamed()))
}

/// A read from a stream that has fewer bytes than the blocking call would have waited for.
struct ShortRead<'a> {
    /// The header as the caller passed it.
    asked: msghdr,
    /// The caller's header, which reports on the latest attempt that brought bytes.
    header: &'a mut msghdr,
    received: usize,
    goal: usize,
}

impl ShortRead<'_> {
    /// # Safety
    /// The kernel has accepted `asked`, and filled in `header`.
    unsafe fn read_on(
        self,
        call: &mut Call<'_, ForeignFd<'_>>,
        attempt: impl Fn(BorrowedFd<'_>, &mut msghdr, Attempt) -> io::Result<usize>,
    ) -> usize {
        let ShortRead { asked, header, received, goal } = self;
        // SAFETY: the caller's promise.
        let slices = unsafe { slices_of(&asked) };
        call.go_on(received, goal, |fd, how, done| {
            // SAFETY: the kernel filled in the header.
            if unsafe { brought_descriptors(header) } {
                return Ok(0);
            }
            let mut rest = rest(slices, done);
            let mut part = msghdr { msg_iov: rest.as_mut_ptr(), msg_iovlen: rest.len(), ..asked };
            let more = attempt(fd, &mut part, how)?;
            if more > 0 {
                (header.msg_controllen, header.msg_flags) = (part.msg_controllen, part.msg_flags);
            }
            Ok(more)
        })
    }

    /// Each peek starts again from the first byte. If time runs out, what is there wins.
    ///
    /// # Safety
    /// As for [`read_on`](Self::read_on).
    unsafe fn peek_on(
        self,
        call: &mut Call<'_, ForeignFd<'_>>,
        attempt: impl Fn(BorrowedFd<'_>, &mut msghdr, Attempt) -> io::Result<usize>,
    ) -> usize {
        let ShortRead { asked, header, mut received, goal } = self;
        let _ = call.run_on(|fd, how| {
            // SAFETY: the kernel filled in the header.
            if unsafe { brought_descriptors(header) } {
                return Ok(());
            }
            let is_last = has_ended(fd, libc::POLLRDHUP);
            let mut again = asked;
            received = attempt(fd, &mut again, how)?;
            *header = again;
            if is_last || received >= goal { Ok(()) } else { Err(would_block()) }
        });
        received
    }
}

/// How many bytes the blocking call would have waited for, given that `received` have come.
fn least_read(fd: BorrowedFd<'_>, received: usize, room: usize, flags: c_int) -> usize {
    if received == 0 || received >= room {
        return received;
    }
    let waits_for_all = flags & libc::MSG_WAITALL != 0;
    let least = if waits_for_all { room } else { low_water_mark(fd).unwrap_or(1).min(room) };
    // Only TCP waits for more in a peek.
    let is_unix_peek = || {
        flags & libc::MSG_PEEK != 0
            && SockRef::from(&fd).domain().is_ok_and(|it| it == socket2::Domain::UNIX)
    };
    if least > received && is_stream(fd) && !is_unix_peek() {
        least.min(LONGEST_TRANSFER)
    } else {
        received
    }
}

/// A read stops where descriptors were sent, whether or not it had room for them.
unsafe fn brought_descriptors(header: &msghdr) -> bool {
    // SAFETY: the caller passes a header that the kernel has filled in.
    unsafe {
        let first = libc::CMSG_FIRSTHDR(header).as_ref();
        let mut all = iter::successors(first, |&last| libc::CMSG_NXTHDR(header, last).as_ref());
        header.msg_flags & libc::MSG_CTRUNC != 0
            || all.any(|it| (it.cmsg_level, it.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS))
    }
}

/// # Safety
/// As for `sendto`.
pub(super) unsafe fn send_to(
    fd: c_int,
    mut slice: iovec,
    flags: c_int,
    peer: *const sockaddr,
    peer_len: socklen_t,
) -> Outcome {
    // `sendmsg` is more lenient with these lengths than `sendto`.
    if !peer.is_null() && !(1..=size_of::<libc::sockaddr_storage>()).contains(&(peer_len as usize))
    {
        return None;
    }
    // SAFETY: the caller's promise.
    unsafe { send(fd, &header_for(&mut slice, peer, peer_len), flags) }
}

/// # Safety
/// As for `sendmsg`.
pub(super) unsafe fn send(number: c_int, header: &msghdr, flags: c_int) -> Outcome {
    let fd = foreign_fd::borrow(number).filter(|_| flags & MSG_DONTWAIT == 0)?;
    if flags & INDIVISIBLE != 0 {
        return in_kernel(fd);
    }
    // SAFETY: the caller's promise.
    let send = |call: &mut Call<'_, ForeignFd<'_>>| unsafe { send_all(call, header, flags) };
    // Standard output is a socket under systemd, and `println!` panics on an error.
    Some(if matches!(number, libc::STDOUT_FILENO | libc::STDERR_FILENO) {
        foreign_fd::with_shielded_call("write", fd, Direction::Write, send)
    } else {
        foreign_fd::with_call("write", fd, Direction::Write, send)
    })
}

unsafe fn send_all(
    call: &mut Call<'_, ForeignFd<'_>>,
    header: &msghdr,
    flags: c_int,
) -> io::Result<usize> {
    let attempt = |fd: BorrowedFd<'_>, header: &msghdr, more| {
        // SAFETY: the caller vouches for the header, and so for any part of its slices.
        let result = check(unsafe { original::sendmsg(fd.as_raw_fd(), header, flags | more) });
        // Under `TCP_FASTOPEN_CONNECT` the first send makes the connection.
        let is_connecting = is_errno(&result, libc::EINPROGRESS) && blocking_flags(fd).is_some();
        if is_connecting { Err(would_block()) } else { result }
    };
    let sent = call.run_on(|fd, how| attempt(fd, header, how.flags()))?;
    // SAFETY: the attempt succeeded.
    let slices = unsafe { slices_of(header) };
    Ok(call.go_on(sent, total_len(slices).min(LONGEST_TRANSFER), |fd, how, done| {
        let mut rest = rest(slices, done);
        // Control messages went with the first byte.
        let (msg_iov, msg_iovlen, msg_control) = (rest.as_mut_ptr(), rest.len(), ptr::null_mut());
        let part = msghdr { msg_iov, msg_iovlen, msg_control, msg_controllen: 0, ..*header };
        attempt(fd, &part, how.flags() | libc::MSG_NOSIGNAL)
    }))
}

/// # Safety
/// As for `recvmmsg`.
pub(super) unsafe fn receive_many(
    fd: c_int,
    headers: *mut mmsghdr,
    count: c_uint,
    flags: c_int,
    has_timeout: bool,
) -> Outcome {
    let fd = foreign_fd::borrow(fd).filter(|_| flags & NEVER_WAITS == 0)?;
    if has_timeout || is_stream(fd) {
        return in_kernel(fd);
    }
    let goal = if flags & libc::MSG_WAITFORONE == 0 { count } else { 1 };
    // SAFETY: the caller's promise, which covers the headers from `done` on.
    many("read", fd, Direction::Read, goal, |fd, how, done| unsafe {
        original::recvmmsg(fd, headers.add(done), count - done as u32, flags | how, ptr::null_mut())
    })
}

/// # Safety
/// As for `sendmmsg`.
pub(super) unsafe fn send_many(
    fd: c_int,
    headers: *mut mmsghdr,
    count: c_uint,
    flags: c_int,
) -> Outcome {
    let fd = foreign_fd::borrow(fd).filter(|_| flags & MSG_DONTWAIT == 0)?;
    if is_stream(fd) {
        return in_kernel(fd);
    }
    let count = count.min(MOST_SLICES as c_uint);
    // SAFETY: the caller's promise, which covers the headers from `done` on.
    many("write", fd, Direction::Write, count, |fd, how, done| unsafe {
        original::sendmmsg(fd, headers.add(done), count - done as u32, flags | how)
    })
}

/// Moves `goal` datagrams. `attempt` is given flags to add, and the number moved so far.
fn many(
    name: &'static str,
    fd: BorrowedFd<'_>,
    direction: Direction,
    goal: c_uint,
    attempt: impl Fn(c_int, c_int, usize) -> c_int,
) -> Outcome {
    Some(foreign_fd::with_call(name, fd, direction, |call| {
        let moved = call.run_on(|fd, how| check(attempt(fd.as_raw_fd(), how.flags(), 0)))?;
        Ok(call.go_on(moved, goal as usize, |fd, how, done| {
            // An error is kept for the next call, and an attempt would use it up.
            if has_ended(fd, libc::POLLERR) {
                return Ok(0);
            }
            check(attempt(fd.as_raw_fd(), how.flags(), done))
        }))
    }))
}
