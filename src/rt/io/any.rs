//! Waits for the first of several descriptors and a bell, on whatever kind of thread.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::time::Instant;

use super::backoff::Backoff;
use crate::driver::flag::Flag;
use crate::driver::syscall::{poll, poll_entry};
use crate::driver::transfer::Direction;
use crate::rt::task::pin::pinned;
use crate::rt::thread::registry;
use crate::rt::wait::bell::Bell;
use crate::rt::wait::cancel;
use crate::rt::wake::terms::{Wait, Wake};

/// Descriptors that the caller borrows.
pub(crate) struct Descriptors<'a> {
    /// `POLL*` and `EPOLL*` have the same values.
    interests: Vec<(BorrowedFd<'a>, u32)>,
    entries: Vec<libc::pollfd>,
    backoff: Backoff,
}

/// Carries the rings of a bell to an OS thread that sleeps in `poll`.
#[derive(Default)]
pub(crate) struct Extension(OnceLock<Flag>);

impl Extension {
    /// Opens the descriptor, if the caller needs one. Must precede the first ring.
    pub(crate) fn open(&self) {
        if !crate::rt::task::pin::can_unmount() {
            Flag::new().into_iter().for_each(|flag| _ = self.0.set(flag));
        }
    }

    pub(crate) fn ring(&self) {
        self.0.get().into_iter().for_each(Flag::raise);
    }
}

impl<'a> Descriptors<'a> {
    pub(crate) fn new(each: impl Iterator<Item = (BorrowedFd<'a>, Direction)>) -> Self {
        let events =
            |direction| if direction == Direction::Read { libc::POLLIN } else { libc::POLLOUT };
        let (interests, entries) =
            each.map(|(fd, it)| ((fd, events(it) as u32), poll_entry(fd, events(it)))).unzip();
        Descriptors { interests, entries, backoff: Backoff::default() }
    }

    /// Whether each is ready now, has failed or has hung up.
    pub(crate) fn look(&mut self) -> impl Iterator<Item = bool> {
        let now = Some(std::time::Duration::ZERO);
        // Pinned, so that it is not intercepted.
        let mut look = || pinned(|| poll(&mut self.entries, now)).err().map(|error| error.kind());
        while look() == Some(io::ErrorKind::Interrupted) {}
        self.entries.iter().map(|entry| entry.revents != 0)
    }

    /// `Woken` means that another look is worthwhile. Where the kernel is out of watches or descriptors, it
    /// comes after a pause.
    pub(crate) fn wait(&mut self, bell: &Bell<'_>, extension: &Extension, terms: Wait) -> Wake {
        let wake = match extension.0.get() {
            Some(flag) => registry::while_std_waits(terms, || self.sleep(flag, terms).ok()),
            None => self.park(bell, terms),
        };
        wake.unwrap_or_else(|| self.backoff.pause_in(terms, |terms| bell.wait(0, terms)))
    }

    fn park(&self, bell: &Bell<'_>, terms: Wait) -> Option<Wake> {
        cfg_select! {
            virtual_threads => {
                let wait = |ready: &crate::rt::wake::waker::Event| {
                    ready.publish(bell.waker());
                    let wake = bell.wait(0, terms);
                    bell.take_back(ready.withdraw());
                    wake
                };
                super::borrowed::wait_for_any(super::reactor::reactor()?, &self.interests, wait).ok()
            }
            _ => {
                let _ = (bell, terms, &self.interests);
                None
            }
        }
    }

    fn sleep(&self, flag: &Flag, terms: Wait) -> io::Result<Wake> {
        let cancelled = cancel::is_cancellable().then(cancel::descriptor).transpose()?;
        if cancel::is_pending() {
            return Ok(Wake::Cancelled);
        }
        let own = [flag.as_fd()].into_iter().chain(cancelled.as_deref().map(AsFd::as_fd));
        let mut entries: Vec<_> = own.map(|fd| poll_entry(fd, libc::POLLIN)).collect();
        entries.extend(&self.entries);
        let left =
            terms.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match poll(&mut entries, left) {
            Ok(0) => Ok(Wake::TimedOut),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(Wake::Woken),
        }
    }
}
