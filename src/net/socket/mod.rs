//! The core of every socket type: one of std's sockets, and what it takes to wait for it.
//!
//! The descriptor is always in the mode that its user chose, so it can be handed to other code at
//! any moment. A platform thread makes the plain blocking call on it. A virtual thread passes
//! `MSG_DONTWAIT`, and does for itself what the kernel would have done: see [`Call`].

mod accept;
pub(crate) mod address;
pub(crate) mod connect;
mod datagram;
pub(crate) mod macros;
mod stream;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use self::call::{Attempt, Call};
use self::shared::{Knowledge, Shared};
pub(crate) use crate::driver::transfer::Direction;
use crate::driver::transfer::Transfer;
pub(crate) use crate::rt::io::call::Kind;
use crate::rt::io::{Watch, call, shared};
use crate::rt::{can_unmount, may_block};

/// One of std's socket types.
pub(crate) trait StdSocket: AsFd + From<OwnedFd> {
    const KIND: Kind;
}

pub(crate) struct Socket<T: StdSocket> {
    /// `None` only once it has been given away or closed.
    inner: Option<T>,
    shared: Arc<Shared>,
    watch: Watch,
}

impl<T: StdSocket> Socket<T> {
    /// Wraps a socket that vstd has just made, and that so has the default settings.
    pub(crate) fn fresh(inner: T) -> Self {
        Self::new(inner, Shared::new(Knowledge::Private).into())
    }

    /// Wraps a socket that other code made, and may still have a descriptor for.
    pub(crate) fn foreign(inner: T) -> Self {
        Self::new(inner, Shared::new(Knowledge::Exposed).into())
    }

    fn new(inner: T, shared: Arc<Shared>) -> Self {
        Self { inner: Some(inner), shared, watch: Watch::new() }
    }

    /// For calls that never wait and change nothing that [`Shared`] remembers.
    #[inline]
    pub(crate) fn std(&self) -> &T {
        self.inner.as_ref().expect("a socket is whole until it is consumed")
    }

    #[inline]
    fn fd(&self) -> BorrowedFd<'_> {
        self.std().as_fd()
    }

    /// Lends the descriptor to code that may do anything with it.
    pub(crate) fn expose(&self) -> BorrowedFd<'_> {
        self.shared.expose();
        self.fd()
    }

    pub(crate) fn into_std(mut self) -> T {
        self.shared.expose();
        self.release().expect("a socket is whole until it is consumed")
    }

    fn release(&mut self) -> Option<T> {
        let inner = self.inner.take()?;
        // A carrier that is collecting an event holds the socket open for a moment. That must not
        // keep a port bound, but may delay a FIN, which spares each connection a system call.
        let is_connection = matches!(T::KIND, Kind::TcpStream | Kind::UnixStream);
        let lives_on = Arc::strong_count(&self.shared) > 1 || self.shared.was_exposed();
        self.watch.release(inner.as_fd(), lives_on || !is_connection);
        Some(inner)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(self.fd().try_clone_to_owned()?.into(), Arc::clone(&self.shared)))
    }

    /// Changes the mode through std's own `set`, and remembers it.
    pub(crate) fn set_nonblocking(
        &self,
        nonblocking: bool,
        set: fn(&T, bool) -> io::Result<()>,
    ) -> io::Result<()> {
        set(self.std(), nonblocking).map(|()| self.shared.note_nonblocking(nonblocking))
    }

    /// Changes a timeout through std's own `set`, and remembers it.
    pub(crate) fn set_timeout(
        &self,
        direction: Direction,
        timeout: Option<Duration>,
        set: fn(&T, Option<Duration>) -> io::Result<()>,
    ) -> io::Result<()> {
        // What was inherited must be looked at before this timeout can be mistaken for part of it.
        self.shared.is_private(self.fd());
        set(self.std(), timeout).map(|()| self.shared.note_timeout(direction, timeout))
    }

    pub(crate) fn take_error(&self) -> io::Result<Option<io::Error>> {
        let pending = socket2::SockRef::from(self.std()).take_error()?;
        Ok(pending.or_else(|| self.shared.take_deferred_error()))
    }

    #[inline(always)]
    fn call(&self, name: &'static str, direction: Direction) -> io::Result<Call<'_>> {
        Call::begin(name, self.fd(), direction, T::KIND, &self.shared, &self.watch)
    }

    #[inline(always)]
    fn recv_once(&self, how: Attempt, buffer: &mut [u8]) -> io::Result<usize> {
        how.transfer(Transfer::recv(self.fd(), buffer), &self.watch)
    }

    #[inline(always)]
    fn send_once(&self, how: Attempt, buffer: &[u8]) -> io::Result<usize> {
        how.transfer(Transfer::send(self.fd(), buffer), &self.watch)
    }
}

impl<T: StdSocket> Drop for Socket<T> {
    fn drop(&mut self) {
        let inner = self.release();
        // Only other code can have set `SO_LINGER`, with which closing waits for the peer.
        if self.shared.may_have_foreign_settings() && can_unmount() {
            may_block(|| drop(inner));
        }
    }
}
