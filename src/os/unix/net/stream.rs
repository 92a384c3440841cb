use std::io;
use std::net::Shutdown;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;

use crate::net::socket::macros::{delegate, socket_type, stream_io, timeout_methods};
use crate::net::socket::{Socket, connect};

socket_type! {
    /// A connection within one host, like [`std::os::unix::net::UnixStream`].
    UnixStream(net::UnixStream): UnixStream, address SocketAddr
}

stream_io!(UnixStream, &UnixStream);

impl UnixStream {
    /// Connects to the listener at `path`, waiting while its backlog is full.
    pub fn connect<P: AsRef<Path>>(path: P) -> io::Result<UnixStream> {
        UnixStream::connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Like [`connect`](Self::connect), for an address that may be abstract.
    pub fn connect_addr(socket_addr: &SocketAddr) -> io::Result<UnixStream> {
        connect::unix(socket_addr).map(UnixStream)
    }

    /// Makes both ends of a connection, with no addresses.
    pub fn pair() -> io::Result<(UnixStream, UnixStream)> {
        let (one, other) = net::UnixStream::pair()?;
        Ok((UnixStream(Socket::fresh(one)), UnixStream(Socket::fresh(other))))
    }

    timeout_methods!(net::UnixStream);

    delegate! {
        /// The address of the other end.
        fn peer_addr(&self) -> SocketAddr;
        /// Ends reading, writing or both, on every handle. Threads that wait to do so wake up.
        fn shutdown(&self, how: Shutdown) -> ();
    }
}
