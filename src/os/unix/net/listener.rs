use std::io;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;

use super::stream::UnixStream;
use crate::net::socket::Socket;
use crate::net::socket::macros::socket_type;

socket_type! {
    /// A socket that accepts connections within one host, like
    /// [`std::os::unix::net::UnixListener`].
    UnixListener(net::UnixListener): Listener, address SocketAddr
}

impl UnixListener {
    /// Listens at `path`, which must not exist yet, and is still there after the listener is gone.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<UnixListener> {
        net::UnixListener::bind(path).map(Socket::fresh).map(UnixListener)
    }

    /// Like [`bind`](Self::bind), for an address that may be abstract.
    pub fn bind_addr(socket_addr: &SocketAddr) -> io::Result<UnixListener> {
        net::UnixListener::bind_addr(socket_addr).map(Socket::fresh).map(UnixListener)
    }

    /// Waits for a connection, and returns it with the peer's address.
    pub fn accept(&self) -> io::Result<(UnixStream, SocketAddr)> {
        let (socket, peer) = self.0.accept(net::UnixListener::accept)?;
        Ok((UnixStream(socket), peer))
    }

    /// The results of calling [`accept`](Self::accept) again and again, without the addresses.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming { listener: self }
    }
}

impl<'a> IntoIterator for &'a UnixListener {
    type Item = io::Result<UnixStream>;
    type IntoIter = Incoming<'a>;

    fn into_iter(self) -> Incoming<'a> {
        self.incoming()
    }
}

/// The endless iterator that [`UnixListener::incoming`] returns.
#[derive(Debug)]
#[must_use = "no connection is accepted until the iterator is advanced"]
pub struct Incoming<'a> {
    listener: &'a UnixListener,
}

impl Iterator for Incoming<'_> {
    type Item = io::Result<UnixStream>;

    fn next(&mut self) -> Option<io::Result<UnixStream>> {
        Some(self.listener.accept().map(|(stream, _)| stream))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (usize::MAX, None)
    }
}
