//! An owned socket's link to the reactor, made when a virtual thread first has to wait for it.

use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::reactor::reactor;
use super::readiness::{Readiness, Stamp};
use crate::driver::transfer::Direction;
use crate::rt::task::pin::can_unmount;
use crate::rt::wake::terms::{Wait, Wake};

const NEVER_DRAINED: u64 = u64::MAX;

pub(crate) struct Watch {
    /// A bit for each direction, set once the kernel reports it.
    registered: AtomicU8,
    /// A stamp after which the socket was seen with nothing to read. That stays true, so stores
    /// may land in any order; and while it is the current stamp, the next byte brings an edge.
    drained_at: AtomicU64,
}

fn bit(direction: Direction) -> u8 {
    1 << direction as u8
}

impl Watch {
    pub(crate) fn new() -> Self {
        Self { registered: AtomicU8::new(0), drained_at: AtomicU64::new(NEVER_DRAINED) }
    }

    /// Must be called before `fd` is closed or given away. With `unwatch` false, it must be about
    /// to be closed, and be its socket's last descriptor.
    pub(crate) fn release(&mut self, fd: BorrowedFd<'_>, unwatch: bool) {
        if *self.registered.get_mut() != 0
            && let Some(reactor) = reactor()
        {
            reactor.source(fd).deregister(&reactor.shard_for(fd).epoll, fd, unwatch);
            reactor.shard_for(fd).remove_user();
        }
        *self = Self::new();
    }

    /// `None` unless the next read would be tried, and could be left out if the socket is empty.
    #[inline]
    pub(crate) fn doubt<'a>(&'a self, fd: BorrowedFd<'a>) -> Option<Doubt<'a>> {
        let mut edges = Edges::new(self, fd, Direction::Read);
        edges.look();
        let stamp = edges.seen?.stamp;
        (!stamp.troubled() && !edges.is_drained()).then_some(Doubt { watch: self, stamp })
    }

    #[cold]
    fn register(&self, fd: BorrowedFd<'_>, direction: Direction) -> Option<Sighting> {
        let reactor = reactor()?;
        let source = reactor.source(fd);
        let stamp = source.register(&reactor.shard_for(fd).epoll, fd, direction).ok()?;
        if self.registered.fetch_or(bit(direction), AcqRel) == 0 {
            reactor.shard_for(fd).add_user();
        }
        Some(Sighting { readiness: source.readiness(direction), stamp })
    }
}

/// A socket in which the last read may or may not have left something.
#[derive(Clone, Copy)]
pub(crate) struct Doubt<'a> {
    watch: &'a Watch,
    stamp: Stamp,
}

impl Doubt<'_> {
    /// The `poll` events of which any means that a read would not wait.
    pub(crate) const SIGNS: i16 = libc::POLLIN | libc::POLLPRI | libc::POLLRDHUP;

    /// Records that the socket has been seen with none of them, since this doubt arose.
    pub(crate) fn note_empty(self) {
        self.watch.drained_at.store(self.stamp.0, Relaxed);
    }
}

#[derive(Clone, Copy)]
struct Sighting {
    readiness: &'static Readiness,
    stamp: Stamp,
}

/// One call's view of a socket's edges, and its place among the threads that wait for them.
pub(crate) struct Edges<'a> {
    watch: &'a Watch,
    fd: BorrowedFd<'a>,
    direction: Direction,
    /// From before the latest attempt. `None` until the socket is registered.
    seen: Option<Sighting>,
    owes_turn: bool,
}

impl<'a> Edges<'a> {
    #[inline]
    pub(crate) fn new(watch: &'a Watch, fd: BorrowedFd<'a>, direction: Direction) -> Self {
        Self { watch, fd, direction, seen: None, owes_turn: false }
    }

    #[inline(always)]
    pub(crate) fn look(&mut self) {
        let readiness = self.seen.map(|seen| seen.readiness).or_else(|| {
            let registered = self.watch.registered.load(Acquire) & bit(self.direction) != 0;
            let reactor = reactor().filter(|_| registered)?;
            Some(reactor.source(self.fd).readiness(self.direction))
        });
        self.seen = readiness.map(|readiness| Sighting { readiness, stamp: readiness.stamp() });
    }

    #[inline]
    pub(crate) fn may_be_troubled(&self) -> bool {
        self.seen.is_some_and(|seen| seen.stamp.troubled()) || !can_unmount()
    }

    #[inline]
    pub(crate) fn is_drained(&self) -> bool {
        self.seen.is_some_and(|seen| seen.stamp.0 == self.watch.drained_at.load(Relaxed))
    }

    #[inline]
    pub(crate) fn note_drained(&self) {
        if let Some(seen) = self.seen.filter(|seen| !seen.stamp.troubled()) {
            self.watch.drained_at.store(seen.stamp.0, Relaxed);
        }
    }

    /// Parks until an edge follows the last look. `None` if epoll will not watch the socket.
    #[inline(always)]
    pub(crate) fn wait(&mut self, wait: Wait) -> Option<Wake> {
        let seen = self.seen.or_else(|| self.watch.register(self.fd, self.direction))?;
        self.seen = Some(seen);
        let wake = seen.readiness.wait(seen.stamp, wait);
        self.owes_turn = wake == Wake::Woken;
        Some(wake)
    }
}

impl Drop for Edges<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(seen) = self.seen.filter(|_| self.owes_turn) {
            seen.readiness.pass_turn();
        }
    }
}
