//! The reactor's record of each descriptor number.
//!
//! Records are never freed, so an event that arrives after its descriptor was closed finds one
//! all the same. To the number's next owner it is a spurious edge, which costs one failed call.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, ptr};

use once_cell::race::OnceBox;

use super::readiness::{Readiness, Sleeper, Stamp};
use crate::context::prefetch;
use crate::driver::epoll::Epoll;
use crate::driver::transfer::Direction;
use crate::runtime::{Event, Lock};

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
pub(super) struct Observer {
    pub(super) ready: Event,
    /// A duplicate of a descriptor that its owner closed during the wait.
    #[cfg(intercept)]
    pub(super) heir: Lock<Option<Arc<std::os::fd::OwnedFd>>>,
}

/// What the kernel has been asked to report, and for whom.
#[derive(Default)]
struct Interest {
    /// The events that the vstd socket with this number has had to wait for.
    owner: u32,
    /// Threads that wait on the number without owning it, each with its events.
    observers: Vec<(u32, Arc<Observer>)>,
    /// Whether the number was watched when last seen. A close that vstd missed makes it wrong.
    watched: bool,
    /// Whether the observers' file is an epoll instance, which is watched only while they wait.
    #[cfg(intercept)]
    is_nested: bool,
}

impl Interest {
    fn events(&self, more: u32) -> u32 {
        let own = self.owner | more | libc::EPOLLET as u32;
        self.observers.iter().fold(own, |all, one| all | one.0)
    }

    fn arm(&mut self, epoll: &Epoll, fd: BorrowedFd<'_>, more: u32) -> io::Result<()> {
        epoll.watch(fd, self.events(more), fd.as_raw_fd() as u64, self.watched)?;
        self.watched = true;
        Ok(())
    }
}

#[repr(align(64))]
pub(super) struct Source {
    readiness: [Readiness; 2],
    /// Whether there are observers, which spares most events the lock. It is set before the
    /// `epoll_ctl` that makes the kernel report to a new observer, and that call orders it.
    observed: AtomicBool,
    interest: Lock<Interest>,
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
    pub(super) fn readiness(&self, direction: Direction) -> &Readiness {
        &self.readiness[direction as usize]
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        let start = ptr::from_ref(self).addr();
        (0..size_of::<Self>()).step_by(64).for_each(|offset| prefetch(start + offset));
    }

    /// Ends the waits for any of `events`. The owner's threads are left to the caller to wake.
    #[inline]
    pub(super) fn report(&self, events: u32, woken: &mut Vec<Sleeper>) {
        for direction in [Direction::Read, Direction::Write] {
            if events & events_for(direction) != 0 {
                woken.extend(self.readiness(direction).edge(events & TROUBLE != 0));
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
    pub(super) fn register(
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
    pub(super) fn deregister(&self, epoll: &Epoll, fd: BorrowedFd<'_>, unwatch: bool) {
        let mut interest = self.interest.lock();
        interest.owner = 0;
        if interest.observers.is_empty() {
            interest.watched = false;
            if unwatch {
                epoll.unwatch(fd);
            }
        }
    }

    /// Has `observer` set once any of `events` holds, even if it does already.
    #[cfg(intercept)]
    pub(super) fn observe(
        &self,
        epoll: &Epoll,
        fd: BorrowedFd<'_>,
        events: u32,
        observer: &Arc<Observer>,
        is_epoll: bool,
    ) -> io::Result<()> {
        let mut interest = self.interest.lock();
        interest.observers.push((events, Arc::clone(observer)));
        interest.is_nested = is_epoll;
        self.observed.store(true, Relaxed);
        interest.arm(epoll, fd, events)
    }

    /// Like [`Self::observe`], if the file is still watched from an earlier wait, and so is no
    /// epoll instance. Otherwise returns false.
    #[cfg(intercept)]
    pub(super) fn observe_again(
        &self,
        epoll: &Epoll,
        fd: BorrowedFd<'_>,
        events: u32,
        observer: &Arc<Observer>,
    ) -> bool {
        let mut interest = self.interest.lock();
        if !interest.watched || interest.is_nested {
            return false;
        }
        self.observed.store(true, Relaxed);
        interest.watched = epoll.rewatch(fd, interest.events(events), fd.as_raw_fd() as _).is_ok();
        if interest.watched {
            interest.observers.push((events, Arc::clone(observer)));
        }
        interest.watched
    }

    /// Stops watching the epoll instance `fd`, and ends the waits for it. Unless `at_once`, does
    /// nothing and returns false while there are any.
    #[cfg(intercept)]
    pub(super) fn unnest(&self, epoll: &Epoll, fd: BorrowedFd<'_>, at_once: bool) -> bool {
        let mut interest = self.interest.lock();
        if !at_once && !interest.observers.is_empty() {
            return false;
        }
        // After a close that vstd missed, the number may be one of its own sockets.
        if std::mem::take(&mut interest.is_nested) && interest.owner == 0 {
            epoll.unwatch(fd);
            interest.watched = false;
            interest.observers.iter().for_each(|one| one.1.ready.set());
        }
        true
    }

    #[inline]
    #[cfg(intercept)]
    pub(super) fn is_observed(&self) -> bool {
        self.observed.load(Relaxed)
    }

    /// Ends the wait of every observer, and leaves each with `heir`.
    #[cfg(intercept)]
    pub(super) fn bequeath(&self, heir: &Option<Arc<std::os::fd::OwnedFd>>) {
        for (_, observer) in &self.interest.lock().observers {
            let mut own = observer.heir.lock();
            if own.is_none() {
                own.clone_from(heir);
            }
            observer.ready.set();
        }
    }

    /// Undoes [`Self::observe`], whether or not that succeeded. Returns whether it is time to
    /// [unnest](Self::unnest).
    #[cfg(intercept)]
    pub(super) fn stop_observing(&self, observer: &Arc<Observer>) -> bool {
        let mut interest = self.interest.lock();
        interest.observers.retain(|one| !Arc::ptr_eq(&one.1, observer));
        self.observed.store(!interest.observers.is_empty(), Relaxed);
        interest.is_nested && interest.observers.is_empty()
    }
}

const LEAF: usize = 1 << 7;
const BRANCH: usize = 1 << 12;

type Branch<T> = Box<[OnceBox<T>]>;

/// A record for every possible descriptor, made on first use, and found without a lock.
pub(super) struct Sources(Branch<Branch<Vec<Source>>>);

fn branch<T>() -> Branch<T> {
    (0..BRANCH).map(|_| OnceBox::new()).collect()
}

impl Sources {
    pub(super) fn new() -> Self {
        Self(branch())
    }

    /// Like [`Self::get`], but makes no record. Async-signal-safe.
    #[inline]
    #[cfg(intercept)]
    pub(super) fn find(&self, fd: RawFd) -> Option<&Source> {
        let fd = fd as usize;
        Some(&self.0[fd / LEAF / BRANCH].get()?[fd / LEAF % BRANCH].get()?[fd % LEAF])
    }

    #[inline]
    pub(super) fn get(&self, fd: RawFd) -> &Source {
        let fd = fd as usize;
        let middle = self.0[fd / LEAF / BRANCH].get_or_init(|| Box::new(branch()));
        let leaf = middle[fd / LEAF % BRANCH]
            .get_or_init(|| Box::new((0..LEAF).map(|_| Source::new()).collect()));
        &leaf[fd % LEAF]
    }
}
