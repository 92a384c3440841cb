//! The epoll instances, one for each group of processors, in which idle carriers sleep.
//!
//! The kernel wakes one of a group's sleepers for each event, and any of its carriers can dispatch it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::source::{Source, Sources};
use crate::driver::epoll::{Epoll, ReadyList};
use crate::driver::flag::Flag;
use crate::driver::syscall::CLOSED;
use crate::rt::sched::driver::{Causes, Poller};
use crate::rt::sched::group;
use crate::rt::task::lock::Lock;
use crate::rt::time::timers::Timers;
use crate::rt::tuning::{CACHED_SOCKETS, FEW_EVENTS, MOST_EVENTS};
use crate::sys::fork;

// A source's token is its descriptor, so these cannot clash with one.
const WAKE: u64 = u64::MAX;
const BROADCAST: u64 = u64::MAX - 1;
const ALARM: u64 = u64::MAX - 2;

pub(crate) static REACTOR: OnceLock<Arc<Reactor>> = OnceLock::new();

/// The reactor, if it has started and this is not a child process, which must leave it alone.
#[inline]
pub(crate) fn reactor() -> Option<&'static Reactor> {
    REACTOR.get().map(Arc::as_ref).filter(|_| fork::has_claimed())
}

pub(crate) struct Reactor {
    pub(crate) shards: Box<[CachePadded<Shard>]>,
    pub(crate) timers: Arc<Timers>,
    pub(crate) sources: Sources,
    #[cfg(intercept)]
    pub(crate) process: u32,
}

/// One group's part.
pub(crate) struct Shard {
    pub(crate) epoll: Epoll,
    pub(crate) wake: Flag,
    broadcast: Flag,
    broadcasters: Lock<usize>,
    /// Registered sockets, plus waits on borrowed descriptors.
    users: AtomicUsize,
    was_poll_full: AtomicBool,
}

impl Reactor {
    pub(crate) fn new(parallelism: usize) -> io::Result<Reactor> {
        let timers = Arc::new(Timers::new(parallelism)?);
        let shard = |group| Shard::new(timers.alarm(group)).map(CachePadded::new);
        Ok(Reactor {
            shards: (0..group::count_for(parallelism)).map(shard).collect::<io::Result<_>>()?,
            timers,
            sources: Sources::new(),
            #[cfg(intercept)]
            process: fork::process_id(),
        })
    }

    #[inline]
    pub(crate) fn source(&self, fd: BorrowedFd<'_>) -> &Source {
        self.sources.get(fd.as_raw_fd())
    }

    /// The shard that watches `fd`. Numbers are scattered, since a server may wait on every second one.
    pub(crate) fn shard_for(&self, fd: BorrowedFd<'_>) -> &Shard {
        let scattered = u64::from((fd.as_raw_fd() as u32).wrapping_mul(0x9e37_79b9));
        &self.shards[((scattered * self.shards.len() as u64) >> u32::BITS) as usize]
    }

    pub(crate) fn poller(&self, group: usize) -> impl Poller {
        Events { reactor: self, group, ready: ReadyList::new(MOST_EVENTS) }
    }
}

impl Shard {
    fn new(alarm: BorrowedFd<'_>) -> io::Result<Shard> {
        let (epoll, wake, broadcast) = (Epoll::new()?, Flag::new()?, Flag::new()?);
        let (level, edge) = (libc::EPOLLIN as u32, (libc::EPOLLIN | libc::EPOLLET) as u32);
        epoll.watch(wake.as_fd(), edge, WAKE, false)?;
        epoll.watch(broadcast.as_fd(), level, BROADCAST, false)?;
        epoll.watch(alarm, edge, ALARM, false)?;
        let (users, was_poll_full) = Default::default();
        Ok(Shard { epoll, wake, broadcast, broadcasters: Lock::new(0), users, was_poll_full })
    }

    /// Whether the latest poll is likely to have left events in the kernel.
    #[inline]
    pub(crate) fn has_backlog(&self) -> bool {
        self.was_poll_full.load(Relaxed)
    }

    pub(crate) fn has_sockets(&self) -> bool {
        self.users.load(Relaxed) != 0
    }

    pub(crate) fn set_broadcast(&self, is_on: bool) {
        let mut broadcasters = self.broadcasters.lock();
        *broadcasters = if is_on { *broadcasters + 1 } else { *broadcasters - 1 };
        if is_on {
            self.broadcast.raise();
        } else if *broadcasters == 0 {
            self.broadcast.lower();
        }
    }

    pub(crate) fn add_user(&self) {
        self.users.fetch_add(1, Relaxed);
    }

    pub(crate) fn remove_user(&self) {
        self.users.fetch_sub(1, Relaxed);
    }
}

/// A carrier's buffer for polling.
struct Events<'a> {
    reactor: &'a Reactor,
    group: usize,
    ready: ReadyList,
}

impl Poller for Events<'_> {
    fn wait(&mut self, timeout_ms: Option<u32>) -> Causes {
        let shard = &self.reactor.shards[self.group];
        let most =
            if shard.users.load(Relaxed) <= CACHED_SOCKETS { MOST_EVENTS } else { FEW_EVENTS };
        let is_full = shard.epoll.wait(&mut self.ready, most, timeout_ms).expect(CLOSED) == most;
        if shard.has_backlog() != is_full {
            shard.was_poll_full.store(is_full, Relaxed);
        }
        let mut causes = Causes::default();
        self.ready.retain(|token| {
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

    fn dispatch(&mut self) -> usize {
        let sources = &self.reactor.sources;
        self.ready.drain().map(|(token, bits)| sources.get(token as RawFd).report(bits)).count()
    }

    fn has_backlog(&self) -> bool {
        self.reactor.shards[self.group].has_backlog()
    }

    fn is_timer_due(&self, now: Instant) -> bool {
        self.reactor.timers.is_due(self.group, now)
    }

    fn fire_timers(&self) {
        self.reactor.timers.fire(self.group);
    }
}
