//! One blocking call, made of attempts that cannot block and waits in between.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Instant;

use socket2::{Domain, Protocol, SockRef};

use super::batch_policy;
use super::shared::{Patience, Shared};
use super::waiter::{Waiter, Waiting};
use super::watch::Watch;
use crate::driver::syscall::{poll_now, would_block};
use crate::driver::transfer::{Direction, Transfer};
use crate::rt::bind::interrupt;
use crate::rt::sched;
use crate::rt::task::pin::{can_unmount, pinned};
use crate::rt::wait::cancel;
use crate::rt::wake::terms::{Reason, Wait, Wake, deadline_after};

/// Starts a call that could block. Returns whether the kernel may do the waiting, which it may
/// unless the caller could unmount or be cancelled.
#[inline(always)]
pub(crate) fn enter() -> io::Result<bool> {
    if cancel::is_pending() {
        return Err(cancel::error());
    }
    if can_unmount() {
        sched::checkpoint();
        return Ok(false);
    }
    Ok(!cancel::is_cancellable())
}

/// Whether `poll` shows all of `signs` on `fd`.
pub(crate) fn has_ended(fd: BorrowedFd<'_>, signs: i16) -> bool {
    poll_now(fd, signs).is_ok_and(|found| found & signs == signs)
}

/// The ways in which sockets differ when a call has to wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    TcpStream,
    UnixStream,
    Listener,
    Udp,
    UnixDatagram,
    /// Any socket or pipe of other code's.
    #[cfg_attr(not(intercept), allow(dead_code))]
    Foreign,
}

/// Signal handlers write to such sockets, and a plugin cannot tell that one is running.
#[inline(always)]
fn may_be_a_self_pipe(kind: Kind, shared: &Shared) -> bool {
    !matches!(kind, Kind::TcpStream | Kind::Udp)
        || shared.was_made_nonblocking()
        || shared.may_have_foreign_settings()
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
pub(crate) enum Attempt {
    /// As the plain call.
    Plain,
    /// Without blocking.
    Immediate,
    /// Without blocking, and together with other threads' writes if that pays.
    Batched,
}

impl Attempt {
    #[inline]
    pub(crate) fn flags(self) -> c_int {
        match self {
            Attempt::Plain => 0,
            Attempt::Immediate | Attempt::Batched => libc::MSG_DONTWAIT,
        }
    }

    #[inline(always)]
    pub(crate) fn transfer(self, mut transfer: Transfer<'_>, watch: &Watch) -> io::Result<usize> {
        match self {
            Attempt::Plain => transfer.perform(0),
            Attempt::Immediate => transfer.attempt(),
            Attempt::Batched => batch_policy::transfer(transfer, watch),
        }
    }
}

pub(crate) struct Call<'a, W = Waiter<'a>> {
    direction: Direction,
    kind: Kind,
    shared: &'a Shared,
    name: &'static str,
    is_plain: bool,
    limit: Limit,
    waiter: W,
    /// Whether the socket announces the change that the call waits for.
    is_announced: bool,
    is_interruptible: bool,
}

impl<'a> Call<'a> {
    /// Starts a call on one of vstd's own sockets.
    #[inline(always)]
    pub(crate) fn begin(
        name: &'static str,
        fd: BorrowedFd<'a>,
        direction: Direction,
        kind: Kind,
        shared: &'a Shared,
        watch: &'a Watch,
    ) -> io::Result<Self> {
        let is_plain = enter()?;
        let waiter = Waiter::new(watch, fd, direction);
        Ok(Self { is_plain, ..Self::with_waiter(name, waiter, direction, kind, shared) })
    }
}

impl<'a, W: Waiting> Call<'a, W> {
    /// Starts a call that never lets the kernel do the waiting.
    #[inline]
    pub(crate) fn with_waiter(
        name: &'static str,
        waiter: W,
        direction: Direction,
        kind: Kind,
        shared: &'a Shared,
    ) -> Self {
        interrupt::begin_call();
        Self {
            direction,
            kind,
            shared,
            name,
            is_plain: false,
            limit: Limit::Unknown,
            waiter,
            is_announced: true,
            is_interruptible: true,
        }
    }

    #[cfg_attr(not(intercept), expect(dead_code))]
    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.waiter.fd()
    }

    /// Whether the kernel does the waiting, and so everything else that a blocking call does.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// Has the call pause between attempts, since no event will say when to try again.
    pub(crate) fn unannounced(self) -> Self {
        Self { is_announced: false, ..self }
    }

    /// For a call that std makes again after `EINTR`.
    pub(crate) fn uninterruptible(self) -> Self {
        Self { is_interruptible: false, ..self }
    }

    /// Ends the call at `deadline`, whatever the socket's own settings.
    pub(crate) fn until(self, deadline: Option<Instant>) -> Self {
        Self { limit: Limit::At(deadline), ..self }
    }

    /// Makes attempts until one ends with anything but `EAGAIN`, or the call's time is up.
    #[inline(always)]
    pub(crate) fn run<R>(
        &mut self,
        mut attempt: impl FnMut(Attempt) -> io::Result<R>,
    ) -> io::Result<R> {
        if self.is_plain { attempt(Attempt::Plain) } else { self.run_without_blocking(attempt) }
    }

    /// Like [`Self::run`], even for a caller that could let the kernel wait. A timeout is followed
    /// by one more attempt, so whatever arrives in time wins.
    #[inline(always)]
    pub(crate) fn run_without_blocking<R>(
        &mut self,
        mut attempt: impl FnMut(Attempt) -> io::Result<R>,
    ) -> io::Result<R> {
        self.run_on(
            #[inline(always)]
            |_, how| attempt(how),
        )
    }

    /// Like [`Self::run_without_blocking`], and tells each attempt which descriptor to use.
    #[inline(always)]
    pub(crate) fn run_on<R>(
        &mut self,
        mut attempt: impl FnMut(BorrowedFd<'_>, Attempt) -> io::Result<R>,
    ) -> io::Result<R> {
        self.waiter.begin();
        self.waiter.look();
        let how = if self.direction == Direction::Read || may_be_a_self_pipe(self.kind, self.shared)
        {
            Attempt::Immediate
        } else {
            Attempt::Batched
        };
        loop {
            if !self.is_sure_to_fail() {
                match attempt(self.waiter.fd(), how) {
                    Err(error) if error.raw_os_error() == Some(libc::EAGAIN) => self.note_drained(),
                    result => return result,
                }
            }
            let Limit::At(deadline) = self.limit()? else { return Err(would_block()) };
            if self.is_shut_for_datagrams() {
                return pinned(|| attempt(self.waiter.fd(), Attempt::Plain));
            }
            let reason = Reason::Descriptor(self.name, self.waiter.fd().as_raw_fd());
            let wait = Wait::new(reason).until(deadline).cancellable();
            let wait =
                if self.is_interruptible { wait.interruptible(deadline.is_some()) } else { wait };
            match if self.is_announced { self.waiter.wait(wait) } else { self.waiter.pause(wait) } {
                Wake::Woken => {}
                Wake::TimedOut => self.limit = Limit::Reached,
                Wake::Cancelled => return Err(cancel::error()),
                Wake::Interrupted => return Err(io::Error::from_raw_os_error(libc::EINTR)),
            }
            self.waiter.look();
        }
    }

    /// Goes on from `done` bytes to `goal`. Whatever stops it, the bytes moved are the result.
    #[cold]
    pub(crate) fn go_on(
        &mut self,
        mut done: usize,
        goal: usize,
        mut attempt: impl FnMut(BorrowedFd<'_>, Attempt, usize) -> io::Result<usize>,
    ) -> usize {
        if done >= goal || self.is_nonblocking() {
            return done;
        }
        // The kernel times each wait of a Unix socket apart, and TCP's together.
        let times_waits_apart = self.is_unix_stream();
        while done < goal {
            if times_waits_apart {
                self.limit = Limit::Unknown;
            }
            // An attempt on a broken connection would use up the error, which belongs to the next
            // call, perhaps another thread's.
            let broken = libc::POLLERR | libc::POLLHUP;
            let outcome =
                self.run_on(
                    |fd, how| {
                        if has_ended(fd, broken) { Ok(0) } else { attempt(fd, how, done) }
                    },
                );
            match outcome {
                Ok(0) => break,
                Ok(moved) => done += moved,
                Err(error) => {
                    self.shared.defer_error(&error);
                    break;
                }
            }
            sched::checkpoint();
        }
        done
    }

    /// What a read into an empty buffer returns once `error` has ended it. TCP takes the end of a
    /// wait, even a timeout, for success.
    #[cold]
    pub(crate) fn end_empty_read(&self, error: io::Error) -> io::Result<usize> {
        let timed_out = error.kind() == io::ErrorKind::WouldBlock && !self.is_nonblocking();
        let is_tcp =
            || SockRef::from(&self.waiter.fd()).protocol().ok() == Some(Some(Protocol::TCP));
        if timed_out && is_tcp() { Ok(0) } else { Err(error) }
    }

    fn is_nonblocking(&self) -> bool {
        matches!(self.shared.patience(self.waiter.fd(), self.direction), Ok(Patience::None))
    }

    fn is_unix_stream(&self) -> bool {
        let is_unix =
            || SockRef::from(&self.waiter.fd()).domain().is_ok_and(|it| it == Domain::UNIX);
        self.kind == Kind::UnixStream || (self.kind == Kind::Foreign && is_unix())
    }

    #[inline(always)]
    fn limit(&mut self) -> io::Result<Limit> {
        if let Limit::Unknown = self.limit {
            self.limit = match self.shared.patience(self.waiter.fd(), self.direction)? {
                Patience::None => Limit::Reached,
                Patience::For(timeout) => Limit::At(deadline_after(timeout)),
                Patience::Endless => Limit::At(None),
            };
        }
        Ok(self.limit)
    }

    /// Records that the last attempt took all there was. A short read shows that only for TCP: one
    /// from a Unix socket may have stopped where descriptors were sent.
    #[inline]
    pub(crate) fn note_drained(&self) {
        if self.kind == Kind::TcpStream && self.direction == Direction::Read {
            self.waiter.note_drained();
        }
    }

    /// An attempt is left out only if a wait follows, and never on a socket whose other users
    /// could have hidden what is left in it, by taking its urgent byte.
    #[inline(always)]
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
        matches!(self.kind, Kind::Udp | Kind::UnixDatagram | Kind::Foreign)
            && self.direction == Direction::Read
            && self.waiter.may_have_hung_up()
            && has_ended(self.waiter.fd(), libc::POLLRDHUP)
    }
}
