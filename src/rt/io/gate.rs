//! Accepting without blocking, on a listener that is in blocking mode.
//!
//! `accept4` has no `MSG_DONTWAIT`, and the mode belongs to every clone. So a thread calls it only
//! once `poll` has shown a connection, and holds a [`Gate`] from before that, so that no other
//! thread takes the connection in between. Another process still can. The call then blocks until
//! the next connection, which costs the listener one carrier and delays nobody else.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::backoff::Backoff;
use crate::driver::syscall::{poll_now, would_block};
use crate::rt::sched::may_block;
use crate::rt::task::pin::pinned;
use crate::rt::wait::cancel;
use crate::rt::wake::terms::{Reason, Wait, Wake};
use crate::sys::atomic::AtomicU32;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::fork;

/// Who is in `accept4`, or about to be. Whoever it is will take the next connection.
///
/// | `holders`   | Inside                        | May enter                |
/// |-------------|-------------------------------|--------------------------|
/// | 0           | nobody                        | anyone                   |
/// | `n * PLAIN` | `n` threads in the plain call | others in the plain call |
/// | `EXCLUSIVE` | a thread that must not block  | nobody                   |
#[derive(Default)]
pub(crate) struct Gate {
    holders: AtomicU32,
    /// The process that first used the gate. A forked child has the holders' count without them.
    process: AtomicU32,
}

const PLAIN: u32 = 1;
const EXCLUSIVE: u32 = 1 << 31;

pub(crate) struct Turn<'a>(&'a Gate, u32);

impl Gate {
    /// For a thread that lets the kernel do the waiting.
    pub(crate) fn enter_plainly(&self) -> Option<Turn<'_>> {
        self.enter(PLAIN)
    }

    /// One attempt: calls `accept` if `listener` has a connection, and else fails with `EAGAIN`.
    pub(crate) fn attempt<R>(
        &self,
        listener: BorrowedFd<'_>,
        accept: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<R> {
        let _turn = self.await_turn(listener)?;
        check_for_connection(listener)?;
        may_block(|| pinned(accept))
    }

    /// Enters alone, unless no connection is pending. While one is, the holders are on their way
    /// out, so the wait is short.
    fn await_turn(&self, listener: BorrowedFd<'_>) -> io::Result<Option<Turn<'_>>> {
        let wait = Wait::new(Reason::Descriptor("accept", listener.as_raw_fd())).cancellable();
        let mut backoff = Backoff::default();
        loop {
            let turn = self.enter(EXCLUSIVE);
            if turn.is_some() {
                return Ok(turn);
            }
            check_for_connection(listener)?;
            if self.is_from_before_a_fork() {
                return Ok(None);
            }
            if backoff.pause(wait) == Wake::Cancelled {
                return Err(cancel::error());
            }
        }
    }

    fn enter(&self, weight: u32) -> Option<Turn<'_>> {
        if self.process.load(Relaxed) == 0 {
            self.process.store(fork::process_id(), Relaxed);
        }
        let admit = |holders| {
            (holders == 0 || (holders | weight) & EXCLUSIVE == 0).then(|| holders + weight)
        };
        self.holders.try_update(Acquire, Relaxed, admit).ok().map(|_| Turn(self, weight))
    }

    fn is_from_before_a_fork(&self) -> bool {
        self.process.load(Relaxed) != fork::process_id()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.holders.fetch_sub(self.1, Release);
    }
}

fn check_for_connection(listener: BorrowedFd<'_>) -> io::Result<()> {
    // `poll` fails under a descriptor limit of zero, and then `accept4` has the right error.
    if let Ok(0) = poll_now(listener, libc::POLLIN) { Err(would_block()) } else { Ok(()) }
}
