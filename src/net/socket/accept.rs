//! Accepting a connection. [`Gate`](crate::runtime::io::Gate) says how that is done without blocking.

use std::io;

use socket2::SockRef;

use super::shared::{Knowledge, Shared};
use super::{Direction, Socket, StdSocket};
use crate::rt::{may_block, pinned};

impl<T: StdSocket> Socket<T> {
    /// Waits for a connection, and takes it with std's own `accept`.
    pub(crate) fn accept<S: StdSocket, A>(
        &self,
        accept: fn(&T) -> io::Result<(S, A)>,
    ) -> io::Result<(Socket<S>, A)> {
        let mut call = self.call("accept", Direction::Read)?.uninterruptible();
        let gate = &self.shared.accept_gate;
        let accept_plainly = || may_block(|| pinned(|| accept(self.std())));
        let is_private = !self.shared.may_have_foreign_settings();
        let is_not_listening = || SockRef::from(self.std()).is_listener().is_ok_and(|is| !is);
        let (stream, peer) = if is_private && self.shared.was_made_nonblocking() {
            accept_plainly()?
        } else if let Some(_turn) = call.is_plain().then(|| gate.enter_plainly()).flatten() {
            accept_plainly()?
        } else {
            call.run_without_blocking(|_| match gate.attempt(self.fd(), || accept(self.std())) {
                // An adopted descriptor may be no listener. The call then fails at once.
                Err(_) if !is_private && is_not_listening() => accept(self.std()),
                result => result,
            })?
        };
        // Asked again, since the listener may have been lent out during the wait.
        let inherits = self.shared.may_have_foreign_settings();
        let knowledge = if inherits { Knowledge::Inherited } else { Knowledge::Private };
        Ok((Socket::new(stream, Shared::new(knowledge).into()), peer))
    }
}
