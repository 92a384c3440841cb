//! How one socket call waits between its attempts, on whatever kind of thread it is made.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use super::backoff::Backoff;
use super::watch::{Edges, Watch};
use crate::driver::syscall::{poll, poll_entry};
use crate::driver::transfer::Direction;
use crate::rt::bind::interrupt;
use crate::rt::task::pin::can_unmount;
use crate::rt::wait::cancel;
use crate::rt::wake::terms::{Wait, Wake};

/// The order of use is [`look`](Self::look), an attempt that fails with `EAGAIN`,
/// [`wait`](Self::wait), and round again.
pub(crate) trait Waiting {
    /// The descriptor on which to make the next attempt.
    fn fd(&self) -> BorrowedFd<'_>;

    /// Marks the start of a series of attempts. Any earlier series has ended.
    #[inline]
    fn begin(&mut self) {}

    /// Any change to the socket from now on ends the next wait.
    fn look(&mut self) {}

    /// False if any hang-up is sure to end the next wait.
    fn may_have_hung_up(&self) -> bool;

    /// Records that the attempt since the last look left nothing to read.
    fn note_drained(&self) {}

    /// Whether the attempt may be skipped, because anything to read will end the next wait.
    fn is_drained(&self) -> bool {
        false
    }

    /// `Woken` means that another attempt is worthwhile.
    fn wait(&mut self, wait: Wait) -> Wake;

    /// Like [`Self::wait`], for a change that the socket does not announce.
    fn pause(&mut self, wait: Wait) -> Wake;
}

/// Waits for one of vstd's own sockets.
pub(crate) struct Waiter<'a> {
    fd: BorrowedFd<'a>,
    direction: Direction,
    edges: Edges<'a>,
    backoff: Backoff,
    /// Set once `poll` has reported an error and nothing else. If a call then fails with `EAGAIN`,
    /// the socket's error queue is the cause, and `poll` would keep returning at once.
    poll_is_useless: bool,
}

impl<'a> Waiter<'a> {
    #[inline]
    pub(crate) fn new(watch: &'a Watch, fd: BorrowedFd<'a>, direction: Direction) -> Self {
        let edges = Edges::new(watch, fd, direction);
        Self { fd, direction, edges, backoff: Backoff::default(), poll_is_useless: false }
    }

    /// Puts the OS thread to sleep until the socket is ready or the thread is cancelled.
    #[cold]
    fn sleep(&mut self, Wait { deadline, on_signal, .. }: Wait) -> io::Result<Wake> {
        let cancelled = cancel::descriptor()?;
        let events = match self.direction {
            Direction::Read => libc::POLLIN,
            Direction::Write => libc::POLLOUT,
        };
        let mut both = [poll_entry(self.fd, events), poll_entry(cancelled.as_fd(), libc::POLLIN)];
        let mut entries = &mut both[..];
        while !cancel::is_pending() {
            if interrupt::ends_wait(on_signal) {
                return Ok(Wake::Interrupted);
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match poll(entries, left) {
                Ok(0) => return Ok(Wake::TimedOut),
                Ok(_) if entries[0].revents != 0 => {
                    self.poll_is_useless = entries[0].revents == libc::POLLERR;
                    return Ok(Wake::Woken);
                }
                // Cancelled. If the thread is shielded from that, only the socket is left.
                Ok(_) => entries = &mut entries[..1],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Wake::Cancelled)
    }
}

impl Waiting for Waiter<'_> {
    #[inline]
    fn fd(&self) -> BorrowedFd<'_> {
        self.fd
    }

    #[inline(always)]
    fn look(&mut self) {
        self.edges.look();
    }

    #[inline]
    fn may_have_hung_up(&self) -> bool {
        self.edges.may_be_troubled()
    }

    #[inline]
    fn note_drained(&self) {
        self.edges.note_drained();
    }

    /// A thread that waits in `poll` would spin until a carrier had reported the edge.
    #[inline]
    fn is_drained(&self) -> bool {
        self.edges.is_drained() && can_unmount()
    }

    /// Where the kernel is out of watches or descriptors, this is a pause: slower, but the call
    /// still does what std's would.
    #[inline(always)]
    fn wait(&mut self, wait: Wait) -> Wake {
        let wake = if can_unmount() {
            self.edges.wait(wait)
        } else if self.poll_is_useless {
            None
        } else {
            self.sleep(wait).ok()
        };
        wake.unwrap_or_else(|| self.pause(wait))
    }

    fn pause(&mut self, wait: Wait) -> Wake {
        self.backoff.pause(wait)
    }
}
