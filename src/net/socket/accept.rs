//! Accepting without blocking, on a listener that is in blocking mode.
//!
//! `accept4` has no `MSG_DONTWAIT`, and the mode belongs to every clone. So a thread calls it only
//! once `poll` has shown a connection, and holds a [`Gate`] from before that, so that no other
//! thread takes the connection in between. Another process still can. The call then blocks until
//! the next connection, which costs the listener one carrier and delays nobody else.

use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{io, process};

use super::call::would_block;
use super::shared::{Knowledge, Shared};
use super::{Direction, Socket, StdSocket};
use crate::driver::syscall::poll_now;
use crate::runtime::io::Backoff;
use crate::runtime::{Reason, Wait, Wake, cancel, may_block, pinned};

/// Who is in `accept4`, or about to be. Whoever it is will take the next connection.
///
/// | `holders`   | Inside                        | May enter                |
/// |-------------|-------------------------------|--------------------------|
/// | 0           | nobody                        | anyone                   |
/// | `n * PLAIN` | `n` threads in the plain call | others in the plain call |
/// | `EXCLUSIVE` | a thread that must not block  | nobody                   |
#[derive(Default)]
pub(super) struct Gate {
    holders: AtomicU32,
    /// The process that first used the gate. A forked child has the holders' count without them.
    process: AtomicU32,
}

const PLAIN: u32 = 1;
const EXCLUSIVE: u32 = 1 << 31;

struct Turn<'a>(&'a Gate, u32);

impl Gate {
    fn enter(&self, weight: u32) -> Option<Turn<'_>> {
        if self.process.load(Relaxed) == 0 {
            self.process.store(process::id(), Relaxed);
        }
        let admit = |holders| {
            (holders == 0 || (holders | weight) & EXCLUSIVE == 0).then(|| holders + weight)
        };
        self.holders.fetch_update(Acquire, Relaxed, admit).ok().map(|_| Turn(self, weight))
    }

    fn is_from_before_a_fork(&self) -> bool {
        self.process.load(Relaxed) != process::id()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.holders.fetch_sub(self.1, Release);
    }
}

impl<T: StdSocket> Socket<T> {
    /// Waits for a connection, and takes it with std's own `accept`.
    pub(crate) fn accept<S: StdSocket, A>(
        &self,
        accept: fn(&T) -> io::Result<(S, A)>,
    ) -> io::Result<(Socket<S>, A)> {
        let mut call = self.call("accept", Direction::Read)?;
        let gate = &self.shared.accept_gate;
        let accept = || may_block(|| pinned(|| accept(self.std())));
        let is_private = !self.shared.may_have_foreign_settings();
        let (stream, peer) = if is_private && self.shared.was_made_nonblocking() {
            accept()?
        } else if let Some(_turn) = call.is_plain().then(|| gate.enter(PLAIN)).flatten() {
            accept()?
        } else {
            call.run_without_blocking(|_| {
                let _turn = self.await_turn()?;
                self.check_for_connection()?;
                accept()
            })?
        };
        let is_private = !self.shared.may_have_foreign_settings();
        let knowledge = if is_private { Knowledge::Private } else { Knowledge::Inherited };
        Ok((Socket::new(stream, Shared::new(knowledge).into()), peer))
    }

    fn check_for_connection(&self) -> io::Result<()> {
        // `poll` fails under a descriptor limit of zero, and then `accept4` has the right error.
        if let Ok(0) = poll_now(self.fd(), libc::POLLIN) { Err(would_block()) } else { Ok(()) }
    }

    /// Enters the gate alone, unless no connection is pending. While one is, the holders are on
    /// their way out, so the wait is short.
    fn await_turn(&self) -> io::Result<Option<Turn<'_>>> {
        let gate = &self.shared.accept_gate;
        let wait = Wait::new(Reason::Descriptor("accept", self.fd().as_raw_fd())).cancellable();
        let mut backoff = Backoff::default();
        loop {
            let turn = gate.enter(EXCLUSIVE);
            if turn.is_some() {
                return Ok(turn);
            }
            self.check_for_connection()?;
            if gate.is_from_before_a_fork() {
                return Ok(None);
            }
            if backoff.pause(wait) == Wake::Cancelled {
                return Err(cancel::error());
            }
        }
    }
}
