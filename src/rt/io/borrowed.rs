//! Waiting for descriptors that vstd does not own.
//!
//! Their owners close and reuse them unseen, so nothing is assumed from one wait to the next:
//! each has the kernel report the present state, and so behaves as if level-triggered.
//!
//! A file stays in the reactor after a wait, where it is in nobody's way, unless it is an epoll
//! instance. The kernel limits how deeply those nest, and how many nested ones may watch one file.
//! So one is nested only during a wait, and [makes way](Reactor::make_way) even then.

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem};

use super::reactor::Reactor;
use super::source::{Observer, Source};
use crate::driver::epoll::{self, Epoll};
use crate::rt::task::lock::Lock;
use crate::rt::wake::terms::Wake;
use crate::rt::wake::waker::Event;

/// The program's epoll instances that are in the reactor's. Locked before any source.
static NESTED: Lock<BTreeSet<RawFd>> = Lock::new(BTreeSet::new());

/// Calls `wait` with an event that is set once some descriptor may have one of its `EPOLL*` events, an
/// error or a hang-up.
///
/// `Woken` is a hint, to be followed by a call that cannot block. An error means that epoll
/// refused a descriptor, as it does regular files, and that there was no wait.
pub(crate) fn wait_for_any(
    reactor: &Reactor,
    interests: &[(BorrowedFd<'_>, u32)],
    wait: impl FnOnce(&Event) -> Wake,
) -> io::Result<Wake> {
    observe(reactor, interests, None, wait).map(|(wake, _)| wake)
}

/// Like [`wait_for_any`]. If `fd` was closed meanwhile, it also returns a duplicate to go on with.
#[cfg(intercept)]
pub(crate) fn wait_for_one(
    reactor: &Reactor,
    fd: BorrowedFd<'_>,
    events: u32,
    is_epoll: bool,
    wait: crate::rt::wake::terms::Wait,
) -> io::Result<(Wake, Option<Arc<OwnedFd>>)> {
    observe(reactor, &[(fd, events)], Some(is_epoll), |ready| ready.wait(wait))
}

fn observe(
    reactor: &Reactor,
    interests: &[(BorrowedFd<'_>, u32)],
    is_epoll: Option<bool>,
    wait: impl FnOnce(&Event) -> Wake,
) -> io::Result<(Wake, Option<Arc<OwnedFd>>)> {
    let observer = Arc::new(Observer { ready: Event::new(), heir: Lock::new(None) });
    interests.iter().for_each(|&(fd, _)| reactor.shard_for(fd).add_user());
    let observing = interests.iter().try_for_each(|&(fd, events)| {
        let (source, epoll) = (reactor.source(fd), &reactor.shard_for(fd).epoll);
        if is_epoll.is_none() && source.observe_again(epoll, fd, events, &observer) {
            return Ok(());
        }
        if !is_epoll.unwrap_or_else(|| epoll::is_epoll(fd, &reactor.shards[0].wake)) {
            return source.observe(epoll, fd, events, &observer, false);
        }
        let mut nested = NESTED.lock();
        nested.insert(fd.as_raw_fd());
        source.observe(epoll, fd, events, &observer, true)
    });
    let wake = observing.map(|()| wait(&observer.ready));
    for &(fd, _) in interests {
        if reactor.source(fd).stop_observing(&observer) {
            reactor.unnest(fd, false);
        }
        reactor.shard_for(fd).remove_user();
    }
    let heir = observer.heir.lock().take();
    Ok((wake?, heir))
}

impl Source {
    /// Has `observer` set once any of `events` holds, even if it does already.
    fn observe(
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
    fn observe_again(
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
    fn unnest(&self, epoll: &Epoll, fd: BorrowedFd<'_>, at_once: bool) -> bool {
        let mut interest = self.interest.lock();
        if !at_once && !interest.observers.is_empty() {
            return false;
        }
        // After a close that vstd missed, the number may be one of its own sockets.
        if mem::take(&mut interest.is_nested) && interest.owner == 0 {
            epoll.unwatch(fd);
            interest.watched = false;
            interest.observers.iter().for_each(|one| one.1.ready.set());
        }
        true
    }

    /// Ends the wait of every observer, and leaves each with `heir`.
    #[cfg(intercept)]
    fn bequeath(&self, heir: &Option<Arc<OwnedFd>>) {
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
    fn stop_observing(&self, observer: &Arc<Observer>) -> bool {
        let mut interest = self.interest.lock();
        interest.observers.retain(|one| !Arc::ptr_eq(&one.1, observer));
        self.observed.store(!interest.observers.is_empty(), Relaxed);
        interest.is_nested && interest.observers.is_empty()
    }
}

impl Reactor {
    fn unnest(&self, fd: BorrowedFd<'_>, at_once: bool) {
        let mut nested = NESTED.lock();
        if nested.contains(&fd.as_raw_fd())
            && self.source(fd).unnest(&self.shard_for(fd).epoll, fd, at_once)
        {
            nested.remove(&fd.as_raw_fd());
        }
    }
}

#[cfg(intercept)]
impl Reactor {
    /// Whether a thread that does not own `fd` waits for it.
    #[inline]
    pub(crate) fn is_observed(&self, fd: BorrowedFd<'_>) -> bool {
        self.sources.find(fd.as_raw_fd()).is_some_and(|source| source.observed.load(Relaxed))
    }

    /// Gives those threads a duplicate of `fd`, which is about to be closed.
    pub(crate) fn bequeath(&self, fd: BorrowedFd<'_>) {
        if self.is_ours() {
            self.source(fd).bequeath(&fd.try_clone_to_owned().ok().map(Arc::new));
            // The duplicate would keep it nested, under a number that no longer names it.
            self.unnest(fd, true);
        }
    }

    /// The child of `vfork` shares this memory, but has descriptors of its own.
    fn is_ours(&self) -> bool {
        crate::sys::fork::process_id() == self.process
    }

    /// Runs `f` with none of the program's epoll instances nested. Their waiters then start again.
    pub(crate) fn make_way<R>(&self, f: impl FnOnce() -> R) -> Option<R> {
        let mut nested = self.is_ours().then(|| NESTED.lock())?;
        for fd in mem::take(&mut *nested) {
            // SAFETY: a thread is in a call on it, and only the reactor's own watch is affected.
            let fd = unsafe { BorrowedFd::borrow_raw(fd) };
            self.source(fd).unnest(&self.shard_for(fd).epoll, fd, true);
        }
        Some(f())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::{Write, pipe};
    use std::os::fd::AsFd;
    use std::time::Duration;

    use super::*;
    use crate::rt::sched::driver::Poller;
    use crate::rt::wake::terms::{Reason, Wait, deadline_after};

    const READABLE: u32 = libc::EPOLLIN as u32;

    #[test]
    fn every_wait_sees_the_present_state() {
        test_support::within_deadline(|| {
            let reactor = &Reactor::new(1).unwrap();
            let terms = Wait::new(Reason::Park);
            let wait = |ready: &Event| ready.wait(terms);
            // The second round's pipes are likely to have the first's numbers.
            for _ in 0..2 {
                let ((quiet, _open), (busy, mut writer)) = (pipe().unwrap(), pipe().unwrap());
                let both = [(quiet.as_fd(), READABLE), (busy.as_fd(), READABLE)];
                let briefly =
                    |it: &Event| it.wait(terms.until(deadline_after(Duration::from_millis(1))));
                assert_eq!(wait_for_any(reactor, &both, briefly).unwrap(), Wake::TimedOut);
                writer.write_all(b"x").unwrap();
                for _ in 0..2 {
                    std::thread::scope(|scope| {
                        let waiter = scope.spawn(|| wait_for_any(reactor, &both, wait).unwrap());
                        let mut poller = reactor.poller(0);
                        while !waiter.is_finished() {
                            poller.wait(Some(1));
                            poller.dispatch();
                        }
                        assert_eq!(waiter.join().unwrap(), Wake::Woken);
                    });
                }
            }
            let file = File::open("/dev/null").unwrap();
            assert!(wait_for_any(reactor, &[(file.as_fd(), READABLE)], wait).is_err());
            assert!(!reactor.shards[0].has_sockets());
        });
    }
}
