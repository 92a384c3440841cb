//! The reactor's record of each descriptor number.
//!
//! Records are never freed, so an event that arrives after its descriptor was closed finds one
//! all the same. To the number's next owner it is a spurious edge, which costs one failed call.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::readiness::{Readiness, Stamp};
use crate::driver::epoll::Epoll;
use crate::driver::transfer::Direction;
use crate::rt::task::lock::Lock;
use crate::rt::wake::waker::Event;

/// Reported whether asked for or not, and the end of a wait in either direction.
const FAILED: u32 = (libc::EPOLLERR | libc::EPOLLHUP) as u32;
const TROUBLE: u32 = FAILED | (libc::EPOLLRDHUP | libc::EPOLLPRI) as u32;

/// The `EPOLL*` bits that end a wait in `direction`.
const fn events_for(direction: Direction) -> u32 {
    match direction {
        Direction::Read => libc::EPOLLIN as u32 | TROUBLE,
        Direction::Write => libc::EPOLLOUT as u32 | FAILED,
    }
}

/// One wait of a thread that does not own its descriptors.
pub(crate) struct Observer {
    pub(crate) ready: Event,
    /// A duplicate of a descriptor that its owner closed during the wait.
    pub(crate) heir: Lock<Option<Arc<std::os::fd::OwnedFd>>>,
}

/// What the kernel has been asked to report, and for whom.
#[derive(Default)]
pub(crate) struct Interest {
    /// The events that the vstd socket with this number has had to wait for.
    pub(crate) owner: u32,
    /// Threads that wait on the number without owning it, each with its events.
    pub(crate) observers: Vec<(u32, Arc<Observer>)>,
    /// Whether the number was watched when last seen. A close that vstd missed makes it wrong.
    pub(crate) watched: bool,
    /// Whether the observers' file is an epoll instance, which is watched only while they wait.
    pub(crate) is_nested: bool,
}

impl Interest {
    pub(crate) fn events(&self, more: u32) -> u32 {
        let own = self.owner | more | libc::EPOLLET as u32;
        self.observers.iter().fold(own, |all, one| all | one.0)
    }

    pub(crate) fn arm(&mut self, epoll: &Epoll, fd: BorrowedFd<'_>, more: u32) -> io::Result<()> {
        epoll.watch(fd, self.events(more), fd.as_raw_fd() as u64, self.watched)?;
        self.watched = true;
        Ok(())
    }
}

#[repr(align(64))]
pub(crate) struct Source {
    readiness: [Readiness; 2],
    /// Whether there are observers, which spares most events the lock. It is set before the
    /// `epoll_ctl` that makes the kernel report to a new observer, and that call orders it.
    pub(crate) observed: AtomicBool,
    pub(crate) interest: Lock<Interest>,
}

impl Source {
    fn new() -> Self {
        Self {
            readiness: [Readiness::new(), Readiness::new()],
            observed: AtomicBool::new(false),
            interest: Lock::new(Interest::default()),
        }
    }

    #[inline]
    pub(crate) fn readiness(&self, direction: Direction) -> &Readiness {
        &self.readiness[direction as usize]
    }

    /// Ends the waits for any of `events`.
    #[inline]
    pub(crate) fn report(&self, events: u32) {
        for direction in [Direction::Read, Direction::Write] {
            if events & events_for(direction) != 0 {
                drop(self.readiness(direction).edge(events & TROUBLE != 0));
            }
        }
        if self.observed.load(Relaxed) {
            let interest = self.interest.lock();
            let concerned = interest.observers.iter().filter(|one| (one.0 | FAILED) & events != 0);
            concerned.for_each(|one| one.1.ready.set());
        }
    }

    /// Has `direction` reported from now on, starting with its present state. Returns a stamp
    /// from before that first report.
    pub(crate) fn register(
        &self,
        epoll: &Epoll,
        fd: BorrowedFd<'_>,
        direction: Direction,
    ) -> io::Result<Stamp> {
        let mut interest = self.interest.lock();
        if interest.owner & events_for(direction) != events_for(direction) {
            self.readiness(direction).forget_trouble();
        }
        let stamp = self.readiness(direction).stamp();
        interest.arm(epoll, fd, events_for(direction))?;
        interest.owner |= events_for(direction);
        Ok(stamp)
    }

    /// Ends the owner's interest. Closing the last descriptor of a socket tells the kernel as
    /// much, so the caller says whether to `unwatch` it as well.
    pub(crate) fn deregister(&self, epoll: &Epoll, fd: BorrowedFd<'_>, unwatch: bool) {
        let mut interest = self.interest.lock();
        interest.owner = 0;
        if interest.observers.is_empty() {
            interest.watched = false;
            if unwatch {
                epoll.unwatch(fd);
            }
        }
    }
}

const LEAF: usize = 1 << 7;
const BRANCH: usize = 1 << 12;

type Branch<T> = Box<[OnceBox<T>]>;

/// A record for every possible descriptor, made on first use, and found without a lock.
pub(crate) struct Sources(Branch<Branch<Vec<Source>>>);

fn branch<T>() -> Branch<T> {
    (0..BRANCH).map(|_| OnceBox::new()).collect()
}

impl Sources {
    pub(crate) fn new() -> Self {
        Self(branch())
    }

    /// Like [`Self::get`], but makes no record. Async-signal-safe.
    #[inline]
    #[cfg(intercept)]
    pub(crate) fn find(&self, fd: RawFd) -> Option<&Source> {
        let fd = fd as usize;
        Some(&self.0[fd / LEAF / BRANCH].get()?[fd / LEAF % BRANCH].get()?[fd % LEAF])
    }

    #[inline]
    pub(crate) fn get(&self, fd: RawFd) -> &Source {
        let fd = fd as usize;
        let middle = self.0[fd / LEAF / BRANCH].get_or_init(|| Box::new(branch()));
        let leaf = middle[fd / LEAF % BRANCH]
            .get_or_init(|| Box::new((0..LEAF).map(|_| Source::new()).collect()));
        &leaf[fd % LEAF]
    }
}
