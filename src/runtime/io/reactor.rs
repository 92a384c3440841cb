//! The process's one epoll instance, in which idle carriers sleep.
//!
//! The kernel wakes one sleeper for each event, and any carrier can dispatch any event.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::readiness::Sleeper;
use super::source::{Source, Sources};
use crate::driver::alarm::Alarm;
use crate::driver::epoll::{Epoll, Flag, ReadyList};
use crate::driver::syscall::CLOSED;
use crate::runtime::Lock;

// A source's token is its descriptor, so these cannot clash with one.
const WAKE: u64 = u64::MAX;
const BROADCAST: u64 = u64::MAX - 1;
const ALARM: u64 = u64::MAX - 2;

const MOST_EVENTS: usize = 256;

/// More sockets than this do not all stay in the cache. A poll then takes few events, so that what
/// the kernel and the dispatch have touched is still there when the threads run.
const CACHED_SOCKETS: usize = 512;
const FEW_EVENTS: usize = 64;

/// What ended a poll, other than sockets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Causes {
    pub(crate) woken: bool,
    pub(crate) broadcast: bool,
    pub(crate) alarm: bool,
}

/// A carrier's buffers for polling.
pub(crate) struct Events {
    ready: ReadyList,
    woken: Vec<Sleeper>,
}

impl Events {
    pub(crate) fn new() -> Self {
        Self { ready: ReadyList::new(MOST_EVENTS), woken: Vec::with_capacity(2 * MOST_EVENTS) }
    }
}

pub(crate) struct Reactor {
    epoll: Epoll,
    wake: Flag,
    broadcast: Flag,
    broadcasters: Lock<usize>,
    alarm: Alarm,
    sources: Sources,
    /// Registered sockets, plus waits on borrowed descriptors.
    users: AtomicUsize,
    was_poll_full: AtomicBool,
    #[cfg(intercept)]
    process: u32,
    /// The program's epoll instances that are in this one. Locked before any source.
    #[cfg(intercept)]
    pub(super) nested: Lock<std::collections::BTreeSet<RawFd>>,
}

impl Reactor {
    pub(crate) fn new() -> io::Result<Self> {
        let (epoll, wake, broadcast, alarm) =
            (Epoll::new()?, Flag::new()?, Flag::new()?, Alarm::new()?);
        let (level, edge) = (libc::EPOLLIN as u32, (libc::EPOLLIN | libc::EPOLLET) as u32);
        epoll.watch(wake.as_fd(), edge, WAKE, false)?;
        epoll.watch(broadcast.as_fd(), level, BROADCAST, false)?;
        epoll.watch(alarm.as_fd(), edge, ALARM, false)?;
        Ok(Self {
            epoll,
            wake,
            broadcast,
            broadcasters: Lock::new(0),
            alarm,
            sources: Sources::new(),
            users: 0.into(),
            was_poll_full: false.into(),
            #[cfg(intercept)]
            process: std::process::id(),
            #[cfg(intercept)]
            nested: Lock::default(),
        })
    }

    /// Waits for events; `None` is for ever. Sockets' events are left in `events`, and must be
    /// [dispatched](Self::dispatch) before its next use, since an edge is reported only once.
    pub(crate) fn poll(&self, events: &mut Events, timeout_ms: Option<u32>) -> Causes {
        let most = self.events_at_once();
        let is_full = self.epoll.wait(&mut events.ready, most, timeout_ms).expect(CLOSED) == most;
        if self.has_backlog() != is_full {
            self.was_poll_full.store(is_full, Relaxed);
        }
        let mut causes = Causes::default();
        events.ready.retain(|token| {
            match token {
                WAKE => causes.woken = true,
                BROADCAST => causes.broadcast = true,
                ALARM => causes.alarm = true,
                _ => return true,
            }
            false
        });
        causes
    }

    /// Whether the latest poll is likely to have left events in the kernel.
    #[inline]
    pub(crate) fn has_backlog(&self) -> bool {
        self.was_poll_full.load(Relaxed)
    }

    fn events_at_once(&self) -> usize {
        if self.has_few_sockets() { MOST_EVENTS } else { FEW_EVENTS }
    }

    #[inline]
    pub(crate) fn has_few_sockets(&self) -> bool {
        self.users.load(Relaxed) <= CACHED_SOCKETS
    }

    /// Wakes the threads that wait for `events`, and returns the number of events.
    pub(crate) fn dispatch(&self, events: &mut Events) -> usize {
        let Events { ready, woken } = events;
        let source = |token| self.sources.get(token as RawFd);
        // In passes, each of which fetches the memory that the next one touches. The last wakes.
        ready.iter().for_each(|(token, _)| source(token).prefetch());
        ready.iter().for_each(|(token, bits)| source(token).report(bits, woken));
        woken.iter().for_each(Sleeper::prefetch);
        woken.clear();
        ready.clear()
    }

    /// Ends one carrier's poll, or the next poll. Calls made before that poll returns count as
    /// one. Async-signal-safe.
    pub(crate) fn wake_one(&self) {
        self.wake.raise();
    }

    /// Every poll returns at once until `f` does.
    pub(crate) fn with_broadcast(&self, f: impl FnOnce()) {
        *self.broadcasters.lock() += 1;
        self.broadcast.raise();
        f();
        let mut broadcasters = self.broadcasters.lock();
        *broadcasters -= 1;
        if *broadcasters == 0 {
            self.broadcast.lower();
        }
    }

    /// Ends one poll `after` from now, in place of any alarm that no poll has reported yet.
    pub(crate) fn set_alarm(&self, after: Duration) {
        self.alarm.ring_after(after);
    }

    /// Whether a poll could find a socket's event.
    pub(crate) fn has_sources(&self) -> bool {
        self.users.load(Relaxed) != 0
    }

    /// Whether a thread that does not own `fd` waits for it.
    #[inline]
    #[cfg(intercept)]
    pub(crate) fn is_observed(&self, fd: BorrowedFd<'_>) -> bool {
        self.sources.find(fd.as_raw_fd()).is_some_and(Source::is_observed)
    }

    /// Gives those threads a duplicate of `fd`, which is about to be closed.
    #[cfg(intercept)]
    pub(crate) fn bequeath(&self, fd: BorrowedFd<'_>) {
        if self.is_ours() {
            self.source(fd).bequeath(&fd.try_clone_to_owned().ok().map(std::sync::Arc::new));
            // The duplicate would keep it nested, under a number that no longer names it.
            self.unnest(fd, true);
        }
    }

    /// The child of `vfork` shares this memory, but has descriptors of its own.
    #[cfg(intercept)]
    pub(super) fn is_ours(&self) -> bool {
        std::process::id() == self.process
    }

    #[cfg(intercept)]
    pub(super) fn is_epoll(&self, fd: BorrowedFd<'_>) -> bool {
        crate::driver::epoll::is_epoll(fd, &self.wake)
    }

    #[inline]
    pub(super) fn source(&self, fd: BorrowedFd<'_>) -> &Source {
        self.sources.get(fd.as_raw_fd())
    }

    pub(super) fn epoll(&self) -> &Epoll {
        &self.epoll
    }

    pub(super) fn add_user(&self) {
        self.users.fetch_add(1, Relaxed);
    }

    pub(super) fn remove_user(&self) {
        self.users.fetch_sub(1, Relaxed);
    }
}
