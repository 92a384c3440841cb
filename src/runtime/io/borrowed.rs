//! Waiting for descriptors that vstd does not own.
//!
//! Their owners close and reuse them unseen, so nothing is assumed from one wait to the next:
//! each has the kernel report the present state, and so behaves as if level-triggered.
//!
//! A file stays in the reactor after a wait, where it is in nobody's way, unless it is an epoll
//! instance. The kernel limits how deeply those nest, and how many nested ones may watch one file.
//! So one is nested only during a wait, and [makes way](Reactor::make_way) even then.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::{io, mem};

use super::Reactor;
use super::source::Observer;
use crate::runtime::{Event, Lock, Wait, Wake};

/// Blocks until some descriptor may have one of its `EPOLL*` events, an error or a hang-up.
///
/// `Woken` is a hint, to be followed by a call that cannot block. An error means that epoll
/// refused a descriptor, as it does regular files, and that there was no wait.
pub(crate) fn wait_for_any(
    reactor: &Reactor,
    interests: &[(BorrowedFd<'_>, u32)],
    wait: Wait,
) -> io::Result<Wake> {
    observe(reactor, interests, None, wait).map(|(wake, _)| wake)
}

/// Like [`wait_for_any`]. If `fd` was closed meanwhile, it also returns a duplicate to go on with.
pub(crate) fn wait_for_one(
    reactor: &Reactor,
    fd: BorrowedFd<'_>,
    events: u32,
    is_epoll: bool,
    wait: Wait,
) -> io::Result<(Wake, Option<Arc<OwnedFd>>)> {
    observe(reactor, &[(fd, events)], Some(is_epoll), wait)
}

fn observe(
    reactor: &Reactor,
    interests: &[(BorrowedFd<'_>, u32)],
    is_epoll: Option<bool>,
    wait: Wait,
) -> io::Result<(Wake, Option<Arc<OwnedFd>>)> {
    let observer = Arc::new(Observer { ready: Event::new(), heir: Lock::new(None) });
    reactor.add_user();
    let observing = interests.iter().try_for_each(|&(fd, events)| {
        let (source, epoll) = (reactor.source(fd), reactor.epoll());
        if is_epoll.is_none() && source.observe_again(epoll, fd, events, &observer) {
            return Ok(());
        }
        if !is_epoll.unwrap_or_else(|| reactor.is_epoll(fd)) {
            return source.observe(epoll, fd, events, &observer, false);
        }
        let mut nested = reactor.nested.lock();
        nested.insert(fd.as_raw_fd());
        source.observe(epoll, fd, events, &observer, true)
    });
    let wake = observing.map(|()| observer.ready.wait(wait));
    for &(fd, _) in interests {
        if reactor.source(fd).stop_observing(&observer) {
            reactor.unnest(fd, false);
        }
    }
    reactor.remove_user();
    let heir = observer.heir.lock().take();
    Ok((wake?, heir))
}

impl Reactor {
    pub(super) fn unnest(&self, fd: BorrowedFd<'_>, at_once: bool) {
        let mut nested = self.nested.lock();
        if nested.contains(&fd.as_raw_fd()) && self.source(fd).unnest(self.epoll(), fd, at_once) {
            nested.remove(&fd.as_raw_fd());
        }
    }

    /// Runs `f` with none of the program's epoll instances nested. Their waiters then start again.
    pub(crate) fn make_way<R>(&self, f: impl FnOnce() -> R) -> Option<R> {
        let mut nested = self.is_ours().then(|| self.nested.lock())?;
        for fd in mem::take(&mut *nested) {
            // SAFETY: a thread is in a call on it, and only the reactor's own watch is affected.
            let fd = unsafe { BorrowedFd::borrow_raw(fd) };
            self.source(fd).unnest(self.epoll(), fd, true);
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
    use crate::runtime::io::Events;
    use crate::runtime::{Reason, deadline_after};

    const READABLE: u32 = libc::EPOLLIN as u32;

    #[test]
    fn every_wait_sees_the_present_state() {
        test_support::within_deadline(|| {
            let reactor = &Reactor::new().unwrap();
            let wait = Wait::new(Reason::Park);
            // The second round's pipes are likely to have the first's numbers.
            for _ in 0..2 {
                let ((quiet, _open), (busy, mut writer)) = (pipe().unwrap(), pipe().unwrap());
                let both = [(quiet.as_fd(), READABLE), (busy.as_fd(), READABLE)];
                let briefly = wait.until(deadline_after(Duration::from_millis(1)));
                assert_eq!(wait_for_any(reactor, &both, briefly).unwrap(), Wake::TimedOut);
                writer.write_all(b"x").unwrap();
                for _ in 0..2 {
                    std::thread::scope(|scope| {
                        let waiter = scope.spawn(|| wait_for_any(reactor, &both, wait).unwrap());
                        let events = &mut Events::new();
                        while !waiter.is_finished() {
                            reactor.poll(events, Some(1));
                            reactor.dispatch(events);
                        }
                        assert_eq!(waiter.join().unwrap(), Wake::Woken);
                    });
                }
            }
            let file = File::open("/dev/null").unwrap();
            assert!(wait_for_any(reactor, &[(file.as_fd(), READABLE)], wait).is_err());
            assert!(!reactor.has_sources());
        });
    }
}
