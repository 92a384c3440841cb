//! Waiting for descriptors that vstd does not own.
//!
//! Their owners close and reuse them unseen, so nothing is assumed from one wait to the next:
//! each has the kernel report the present state, and so behaves as if level-triggered.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::Reactor;
use crate::runtime::{Event, Wait, Wake};

/// Blocks until some descriptor may have one of its `EPOLL*` events, an error or a hang-up.
///
/// `Woken` is a hint, to be followed by a call that cannot block. An error means that epoll
/// refused a descriptor, as it does regular files, and that there was no wait.
pub(crate) fn wait_for_any(
    reactor: &Reactor,
    interests: &[(BorrowedFd<'_>, u32)],
    wait: Wait,
) -> io::Result<Wake> {
    let ready = Arc::new(Event::new());
    reactor.add_user();
    let observing = interests.iter().try_for_each(|&(fd, events)| {
        reactor.source(fd).observe(reactor.epoll(), fd, events, &ready)
    });
    let wake = observing.map(|()| ready.wait(wait));
    interests.iter().for_each(|&(fd, _)| reactor.source(fd).stop_observing(&ready));
    reactor.remove_user();
    wake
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
