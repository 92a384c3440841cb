//! What the clones of a socket have in common.
//!
//! The mode and the timeouts live in the kernel. A copy here spares two system calls before every
//! park, for as long as no other code has had the chance to change them. Each field stands alone,
//! and a change that races a call may or may not apply to it, so all accesses are `Relaxed`.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64};
use std::time::Duration;

use socket2::SockRef;

use super::gate::Gate;
use crate::driver::syscall::low_water_mark;
use crate::driver::transfer::Direction;

/// How far the copy can be trusted. `Inherited` becomes either of the others on first use, and
/// `Private` can become `Exposed`.
#[derive(Clone, Copy)]
pub(crate) enum Knowledge {
    /// Every change has gone through vstd.
    Private,
    /// Accepted from an exposed listener, whose options it took over.
    Inherited,
    /// Other code has had the descriptor.
    Exposed,
}

/// How long a call may wait.
#[derive(Clone, Copy)]
pub(crate) enum Patience {
    None,
    For(Duration),
    Endless,
}

pub(crate) struct Shared {
    knowledge: AtomicU8,
    nonblocking: AtomicBool,
    /// In nanoseconds, by direction. Zero is no timeout.
    timeouts: [AtomicU64; 2],
    deferred_errno: AtomicI32,
    pub(crate) accept_gate: Gate,
}

impl Shared {
    pub(crate) fn new(knowledge: Knowledge) -> Self {
        Self {
            knowledge: AtomicU8::new(knowledge as u8),
            nonblocking: AtomicBool::new(false),
            timeouts: Default::default(),
            deferred_errno: AtomicI32::new(0),
            accept_gate: Gate::default(),
        }
    }

    #[inline]
    fn is(&self, knowledge: Knowledge) -> bool {
        self.knowledge.load(Relaxed) == knowledge as u8
    }

    pub(crate) fn expose(&self) {
        self.knowledge.store(Knowledge::Exposed as u8, Relaxed);
    }

    pub(crate) fn was_exposed(&self) -> bool {
        self.is(Knowledge::Exposed)
    }

    pub(crate) fn may_have_foreign_settings(&self) -> bool {
        !self.is(Knowledge::Private)
    }

    /// Whether the copy is the whole truth about how calls on `fd` wait.
    #[inline]
    pub(crate) fn is_private(&self, fd: BorrowedFd<'_>) -> bool {
        if self.is(Knowledge::Inherited) {
            self.examine_inheritance(fd);
        }
        self.is(Knowledge::Private)
    }

    #[cold]
    fn examine_inheritance(&self, fd: BorrowedFd<'_>) {
        let socket = SockRef::from(&fd);
        let is_default = matches!(socket.read_timeout(), Ok(None))
            && matches!(socket.write_timeout(), Ok(None))
            && matches!(socket.linger(), Ok(None))
            && matches!(low_water_mark(fd), Ok(1));
        let found = if is_default { Knowledge::Private } else { Knowledge::Exposed };
        let inherited = Knowledge::Inherited as u8;
        let _ = self.knowledge.compare_exchange(inherited, found as u8, Relaxed, Relaxed);
    }

    pub(crate) fn note_nonblocking(&self, nonblocking: bool) {
        self.nonblocking.store(nonblocking, Relaxed);
    }

    /// The mode that was last set through vstd, which is a hint unless the socket is private.
    #[inline]
    pub(crate) fn was_made_nonblocking(&self) -> bool {
        self.nonblocking.load(Relaxed)
    }

    pub(crate) fn note_timeout(&self, direction: Direction, timeout: Option<Duration>) {
        // More than fits is over five centuries, and so no timeout.
        let nanos = timeout.and_then(|timeout| timeout.as_nanos().try_into().ok());
        self.timeouts[direction as usize].store(nanos.unwrap_or(0), Relaxed);
    }

    #[inline]
    pub(crate) fn patience(
        &self,
        fd: BorrowedFd<'_>,
        direction: Direction,
    ) -> io::Result<Patience> {
        if !self.is_private(fd) {
            return patience_from_kernel(fd, direction);
        }
        Ok(match self.timeouts[direction as usize].load(Relaxed) {
            _ if self.was_made_nonblocking() => Patience::None,
            0 => Patience::Endless,
            nanos => Patience::For(Duration::from_nanos(nanos)),
        })
    }

    /// Keeps an error that the kernel reports only once, and gave to a call that has bytes to
    /// report instead. The plain call would have left it for the next.
    pub(crate) fn defer_error(&self, error: &io::Error) {
        match error.raw_os_error() {
            None
            | Some(libc::EAGAIN | libc::EINTR | libc::EPIPE | libc::ENOMEM | libc::ENOBUFS) => {}
            Some(errno) => self.deferred_errno.store(errno, Relaxed),
        }
    }

    pub(crate) fn take_deferred_error(&self) -> Option<io::Error> {
        let errno = self.deferred_errno.swap(0, Relaxed);
        (errno != 0).then(|| io::Error::from_raw_os_error(errno))
    }
}

fn patience_from_kernel(fd: BorrowedFd<'_>, direction: Direction) -> io::Result<Patience> {
    let socket = SockRef::from(&fd);
    if socket.nonblocking()? {
        return Ok(Patience::None);
    }
    let timeout = match direction {
        Direction::Read => socket.read_timeout(),
        Direction::Write => socket.write_timeout(),
    };
    match timeout {
        // A pipe has no timeouts.
        Err(error) if error.raw_os_error() == Some(libc::ENOTSOCK) => Ok(Patience::Endless),
        timeout => Ok(timeout?.map_or(Patience::Endless, Patience::For)),
    }
}
