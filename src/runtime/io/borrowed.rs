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
