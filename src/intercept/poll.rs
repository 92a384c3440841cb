//! `poll`, `select` and `epoll_wait`. The answer always comes from the kernel's own call, with a
//! timeout of zero. The reactor only says when to ask again.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{io, ptr, slice};

use libc::{fd_set, pollfd};

use super::descriptor::status;
use super::foreign_fd::{self, ForeignFd};
use super::original;
use super::{Outcome, duration, error, hand_over, hints, is_errno, with_errno};
use crate::driver::syscall::check;
use crate::rt::bind::interrupt;
use crate::rt::io::borrowed::wait_for_any;
use crate::rt::io::{Backoff, Waiting};
use crate::rt::{self, OnCancel, Reason, Wait, Wake, cancel, deadline_after};

/// A wait that ends within this, for nothing, is followed by a pause.
const AT_ONCE: Duration = Duration::from_millis(1);

/// The kernel visits every file of an epoll instance that is being nested. With more than these,
/// that takes longer than a change of carrier.
const MOST_FILES_TO_NEST: u32 = 64;

/// When a call that may wait gives up, if ever.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<Instant>);

/// `None` for a call that does not wait.
fn after(time: Duration) -> Option<Deadline> {
    (!time.is_zero()).then(|| Deadline(deadline_after(time)))
}

pub(super) fn in_millis(millis: c_int) -> Option<Deadline> {
    u64::try_from(millis).map_or(Some(Deadline(None)), |it| after(Duration::from_millis(it)))
}

/// # Safety
/// `time` is null or valid.
pub(super) unsafe fn in_timespec(time: *const libc::timespec) -> Option<Deadline> {
    // SAFETY: the caller's promise.
    unsafe { time.as_ref() }.map_or(Some(Deadline(None)), |time| after(duration(time)?))
}

/// A call with a signal mask waits for signals too, which only an OS thread can.
pub(super) fn unmasked(mask: *const libc::sigset_t, end: Option<Deadline>) -> Option<Deadline> {
    if end.is_some() && !mask.is_null() {
        hand_over();
        return None;
    }
    end
}

/// Repeats `ask` until it finds something. A call that looks at a socket can be cancelled.
fn until_ready<'a>(
    name: &'static str,
    Deadline(deadline): Deadline,
    mut ask: impl FnMut() -> c_int,
    interests: impl FnOnce() -> Vec<(BorrowedFd<'a>, u32)>,
) -> io::Result<usize> {
    let mut ask = || loop {
        // A signal that found the carrier was not meant to end this thread's wait. An interrupted
        // `select` has not cleared its sets, so it cannot pass for one that found nothing.
        let result = check(ask());
        if !is_errno(&result, libc::EINTR) {
            return result;
        }
    };
    interrupt::begin_call();
    rt::checkpoint();
    if let found @ 1.. = ask()? {
        return Ok(found);
    }
    let interests = interests();
    let first = interests.first();
    let reason = first.map_or(Reason::Sleep, |(fd, _)| Reason::Descriptor(name, fd.as_raw_fd()));
    let terms = Wait::new(reason).until(deadline).interruptible(true);
    let mut wait = Wait { on_cancel: OnCancel::Ask, ..terms };
    let mut backoff = Backoff::default();
    let mut is_spinning = false;
    loop {
        // epoll refuses some files, and reports hang-ups that `select` ignores.
        let (reactor, start) =
            (rt::io::reactor::reactor().filter(|_| !is_spinning), Instant::now());
        let wake =
            reactor.and_then(|reactor| wait_for_any(reactor, &interests, |it| it.wait(wait)).ok());
        is_spinning = wake.is_some() && start.elapsed() < AT_ONCE;
        if wake.is_some() && !is_spinning {
            backoff = Backoff::default();
        }
        let wake = wake.unwrap_or_else(|| backoff.pause(wait));
        let found = ask()?;
        if found > 0 || wake == Wake::TimedOut {
            return Ok(found);
        }
        if wake == Wake::Interrupted {
            return Err(error(libc::EINTR));
        }
        if wake == Wake::Cancelled {
            if interests.iter().any(|&(fd, _)| is_socket(fd)) && cancel::is_pending() {
                return Err(cancel::error());
            }
            wait = terms;
        }
    }
}

fn is_socket(fd: BorrowedFd<'_>) -> bool {
    status(fd).is_some_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFSOCK)
}

/// # Safety
/// As for `poll`.
pub(super) unsafe fn poll(entries: *mut pollfd, count: libc::nfds_t, end: Deadline) -> Outcome {
    // `POLL*` and `EPOLL*` have the same values.
    let interest =
        |entry: &pollfd| Some((foreign_fd::borrow(entry.fd)?, (entry.events as u16).into()));
    // SAFETY: the caller's promise. The entries are read only after the kernel has accepted them.
    unsafe {
        let interests = || match count {
            0 => Vec::new(),
            _ => slice::from_raw_parts(entries, count as _).iter().filter_map(interest).collect(),
        };
        Some(until_ready("poll", end, || original::poll(entries, count, 0), interests))
    }
}

/// # Safety
/// As for `select`.
pub(super) unsafe fn select(
    count: c_int,
    sets: [*mut fd_set; 3],
    time: Option<&mut libc::timeval>,
) -> Outcome {
    let end = match &time {
        None => Deadline(None),
        Some(time) => {
            let seconds = Duration::from_secs(time.tv_sec.try_into().ok()?);
            after(seconds.checked_add(Duration::from_micros(time.tv_usec.try_into().ok()?))?)?
        }
    };
    // SAFETY: the caller's promise.
    let result = unsafe { select_until(count, sets, end) }?;
    if let Some((time, deadline)) = time.zip(end.0) {
        let left = deadline.saturating_duration_since(Instant::now());
        *time = libc::timeval { tv_sec: left.as_secs() as _, tv_usec: left.subsec_micros().into() };
    }
    Some(result)
}

/// # Safety
/// As for `select`.
pub(super) unsafe fn select_until(count: c_int, sets: [*mut fd_set; 3], end: Deadline) -> Outcome {
    const EVENTS: [c_int; 3] = [libc::EPOLLIN, libc::EPOLLOUT, libc::EPOLLPRI];
    // The kernel reads no further than the highest open descriptor, and callers rely on that.
    if !(0..=libc::FD_SETSIZE).contains(&(count as usize)) {
        return hand_over();
    }
    let words = (count as usize).div_ceil(64);
    let live = sets.map(|set| (set.cast::<u64>(), if set.is_null() { 0 } else { words }));
    // SAFETY: a set that is not null has a bit for each of `count` descriptors.
    let wanted =
        live.map(|(set, words)| Vec::from_iter((0..words).map(|at| unsafe { *set.add(at) })));
    // SAFETY: as above.
    let restore = || unsafe {
        for (&(set, words), wanted) in live.iter().zip(&wanted).filter(|(live, _)| live.1 > 0) {
            ptr::copy_nonoverlapping(wanted.as_ptr(), set, words);
        }
    };
    let ask = || {
        restore();
        let mut now = libc::timeval { tv_sec: 0, tv_usec: 0 };
        // SAFETY: the caller's promise.
        unsafe { original::select(count, sets[0], sets[1], sets[2], &mut now) }
    };
    let interest = |fd: c_int| {
        let is_in =
            |set: &Vec<u64>| set.get(fd as usize / 64).is_some_and(|it| it >> (fd % 64) & 1 != 0);
        let events: c_int = wanted.iter().zip(EVENTS).filter(|it| is_in(it.0)).map(|it| it.1).sum();
        foreign_fd::borrow(fd).filter(|_| events != 0).map(|fd| (fd, events as u32))
    };
    let result = until_ready("select", end, ask, || (0..count).filter_map(interest).collect());
    // A call that fails leaves its sets as they were.
    Some(result.inspect_err(|_| restore()))
}

/// A cancellation does not end it: event loops treat any error as fatal.
///
/// # Safety
/// As for `epoll_wait`.
pub(super) unsafe fn epoll(
    fd: c_int,
    events: *mut libc::epoll_event,
    room: c_int,
    Deadline(deadline): Deadline,
) -> Outcome {
    interrupt::begin_call();
    rt::checkpoint();
    let wait = Wait::new(Reason::Descriptor("epoll_wait", fd)).until(deadline).interruptible(true);
    let mut foreign = ForeignFd::of_epoll(foreign_fd::borrow(fd)?);
    let is_large = hints::files_watched_by(fd) > MOST_FILES_TO_NEST;
    let mut wake = Wake::Woken;
    loop {
        // SAFETY: the caller's promise.
        match check(unsafe { original::epoll_wait(foreign.fd().as_raw_fd(), events, room, 0) }) {
            Ok(0) if is_large => return hand_over(),
            Ok(0) if wake == Wake::Interrupted => return Some(Err(error(libc::EINTR))),
            Ok(0) if wake != Wake::TimedOut => wake = foreign.wait(wait),
            result => return Some(result),
        }
    }
}

/// `epoll_ctl`, which `call` makes.
pub(super) fn control_epoll(epoll: c_int, operation: c_int, call: impl Fn() -> c_int) -> c_int {
    let (returned, change) = match operation {
        libc::EPOLL_CTL_ADD => (add_to_epoll(call), 1),
        libc::EPOLL_CTL_DEL => (call(), -1),
        _ => return call(),
    };
    if returned == 0 {
        hints::count_files(epoll, change);
    }
    returned
}

/// If the kernel finds the nesting excessive, the reactor may be why.
fn add_to_epoll(add: impl Fn() -> c_int) -> c_int {
    let call = || {
        let first = check(add());
        let is_refused = is_errno(&first, libc::EINVAL) || is_errno(&first, libc::ELOOP);
        let reactor = rt::io::reactor::reactor().filter(|_| is_refused && !rt::is_pinned());
        reactor.and_then(|reactor| reactor.make_way(|| check(add()))).or(Some(first))
    };
    with_errno(call).map_or(0, |returned| returned as c_int)
}
