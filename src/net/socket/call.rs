//! One blocking call, made of attempts that cannot block and waits in between.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Instant;

use super::shared::{Patience, Shared};
use super::{Direction, Kind};
use crate::driver::syscall::poll_now;
use crate::driver::transfer::Transfer;
use crate::runtime::io::{Waiter, Watch};
use crate::runtime::{self, Reason, Wait, Wake, cancel};

/// Starts a call that could block. Returns whether the kernel may do the waiting, which it may
/// unless the caller could unmount or be cancelled.
#[inline]
pub(super) fn enter() -> io::Result<bool> {
    if cancel::is_pending() {
        return Err(cancel::error());
    }
    if runtime::can_unmount() {
        runtime::checkpoint();
        return Ok(false);
    }
    Ok(!cancel::is_cancellable())
}

pub(super) fn would_block() -> io::Error {
    io::Error::from_raw_os_error(libc::EAGAIN)
}

/// When a call gives up.
#[derive(Clone, Copy)]
enum Limit {
    /// Not looked up until the call first has to wait.
    Unknown,
    At(Option<Instant>),
    Reached,
}

/// How an attempt is to be made.
#[derive(Clone, Copy)]
pub(super) enum Attempt {
    /// As the plain call.
    Plain,
    /// Without blocking, on behalf of a wait with this reason.
    Immediate(Reason),
}

impl Attempt {
    #[inline]
    pub(super) fn flags(self) -> c_int {
        match self {
            Attempt::Plain => 0,
            Attempt::Immediate(_) => libc::MSG_DONTWAIT,
        }
    }

    #[inline]
    pub(super) fn transfer(self, mut transfer: Transfer<'_>) -> io::Result<usize> {
        match self {
            Attempt::Plain => transfer.perform(0),
            Attempt::Immediate(reason) => runtime::io::transfer(transfer, reason),
        }
    }
}

pub(super) struct Call<'a> {
    fd: BorrowedFd<'a>,
    direction: Direction,
    kind: Kind,
    shared: &'a Shared,
    reason: Reason,
    is_plain: bool,
    limit: Limit,
    waiter: Waiter<'a>,
    /// Whether the socket announces the change that the call waits for.
    is_announced: bool,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn begin(
        name: &'static str,
        fd: BorrowedFd<'a>,
        direction: Direction,
        kind: Kind,
        shared: &'a Shared,
        watch: &'a Watch,
    ) -> io::Result<Self> {
        Ok(Self {
            is_plain: enter()?,
            fd,
            direction,
            kind,
            shared,
            reason: Reason::Descriptor(name, fd.as_raw_fd()),
            limit: Limit::Unknown,
            waiter: Waiter::new(watch, fd, direction),
            is_announced: true,
        })
    }

    /// Whether the kernel does the waiting, and so everything else that a blocking call does.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// Has the call pause between attempts, since no event will say when to try again.
    pub(super) fn unannounced(self) -> Self {
        Self { is_announced: false, ..self }
    }

    /// Ends the call at `deadline`, whatever the socket's own settings.
    pub(super) fn until(self, deadline: Option<Instant>) -> Self {
        Self { limit: Limit::At(deadline), ..self }
    }

    /// Gives the rest of the call a whole timeout of its own.
    pub(super) fn restart_timeout(&mut self) {
        self.limit = Limit::Unknown;
    }

    /// Makes attempts until one ends with anything but `EAGAIN`, or the call's time is up.
    #[inline]
    pub(super) fn run<R>(
        &mut self,
        mut attempt: impl FnMut(Attempt) -> io::Result<R>,
    ) -> io::Result<R> {
        if self.is_plain { attempt(Attempt::Plain) } else { self.run_without_blocking(attempt) }
    }

    /// Like [`Self::run`], even for a caller that could let the kernel wait. A timeout is followed
    /// by one more attempt, so whatever arrives in time wins.
    pub(super) fn run_without_blocking<R>(
        &mut self,
        mut attempt: impl FnMut(Attempt) -> io::Result<R>,
    ) -> io::Result<R> {
        loop {
            self.waiter.look();
            if !self.is_sure_to_fail() {
                match attempt(Attempt::Immediate(self.reason)) {
                    Err(error) if error.raw_os_error() == Some(libc::EAGAIN) => self.note_drained(),
                    result => return result,
                }
            }
            let Limit::At(deadline) = self.limit()? else { return Err(would_block()) };
            if self.is_shut_for_datagrams() {
                return runtime::pinned(|| attempt(Attempt::Plain));
            }
            let wait = Wait::new(self.reason).until(deadline).cancellable();
            match if self.is_announced { self.waiter.wait(wait) } else { self.waiter.pause(wait) } {
                Wake::Woken => {}
                Wake::TimedOut => self.limit = Limit::Reached,
                Wake::Cancelled => return Err(cancel::error()),
            }
        }
    }

    #[inline]
    fn limit(&mut self) -> io::Result<Limit> {
        if let Limit::Unknown = self.limit {
            self.limit = match self.shared.patience(self.fd, self.direction)? {
                Patience::None => Limit::Reached,
                Patience::For(timeout) => Limit::At(runtime::deadline_after(timeout)),
                Patience::Endless => Limit::At(None),
            };
        }
        Ok(self.limit)
    }

    /// Records that the last attempt took all there was. Only of TCP does a short read show that:
    /// one from a Unix socket also stops where descriptors were sent.
    #[inline]
    pub(super) fn note_drained(&self) {
        if self.kind == Kind::TcpStream && self.direction == Direction::Read {
            self.waiter.note_drained();
        }
    }

    /// An attempt is left out only if a wait follows, and never on a socket whose other users
    /// could have hidden what is left in it, by taking its urgent byte.
    #[inline]
    fn is_sure_to_fail(&self) -> bool {
        self.direction == Direction::Read
            && self.waiter.is_drained()
            && !matches!(self.limit, Limit::Reached)
            && !self.shared.was_made_nonblocking()
            && !self.shared.may_have_foreign_settings()
    }

    /// After a shutdown, a datagram socket fails with `EAGAIN` unless the call is a blocking one,
    /// which returns zero at once.
    #[inline]
    fn is_shut_for_datagrams(&self) -> bool {
        matches!(self.kind, Kind::Udp | Kind::UnixDatagram)
            && self.direction == Direction::Read
            && self.waiter.may_have_hung_up()
            && poll_now(self.fd, libc::POLLRDHUP).is_ok_and(|found| found & libc::POLLRDHUP != 0)
    }
}
