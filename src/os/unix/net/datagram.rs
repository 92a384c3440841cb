use std::io;
use std::net::Shutdown;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;

use crate::net::socket::macros::{delegate, socket_type, timeout_methods};
use crate::net::socket::{Socket, address};

socket_type! {
    /// A socket for messages within one host, like [`std::os::unix::net::UnixDatagram`].
    ///
    /// No message is dropped: a send waits while the receiver's queue is full.
    UnixDatagram(net::UnixDatagram): UnixDatagram, address SocketAddr
}

fn fresh(socket: net::UnixDatagram) -> UnixDatagram {
    UnixDatagram(Socket::fresh(socket))
}

impl UnixDatagram {
    /// Makes a socket that receives at `path`, which must not exist yet.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<UnixDatagram> {
        net::UnixDatagram::bind(path).map(fresh)
    }

    /// Like [`bind`](Self::bind), for an address that may be abstract.
    pub fn bind_addr(socket_addr: &SocketAddr) -> io::Result<UnixDatagram> {
        net::UnixDatagram::bind_addr(socket_addr).map(fresh)
    }

    /// Makes a socket with no address.
    pub fn unbound() -> io::Result<UnixDatagram> {
        net::UnixDatagram::unbound().map(fresh)
    }

    /// Makes two sockets with no addresses, each the other's peer.
    pub fn pair() -> io::Result<(UnixDatagram, UnixDatagram)> {
        net::UnixDatagram::pair().map(|(one, other)| (fresh(one), fresh(other)))
    }

    /// Chooses the peer to which [`send`](Self::send) sends, and from which alone messages are
    /// received.
    pub fn connect<P: AsRef<Path>>(&self, path: P) -> io::Result<()> {
        self.0.std().connect(path)
    }

    /// Waits for a message, and returns how much of it is in `buf`, and who sent it.
    pub fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (len, sender) = self.0.recv_from(buf)?;
        Ok((len, address::to_unix(&sender)?))
    }

    /// Waits for a message, and returns how much of it is in `buf`.
    pub fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.recv(buf)
    }

    /// Sends `buf` as one message to the socket at `path`.
    pub fn send_to<P: AsRef<Path>>(&self, buf: &[u8], path: P) -> io::Result<usize> {
        self.send_to_addr(buf, &SocketAddr::from_pathname(path)?)
    }

    /// Like [`send_to`](Self::send_to), for an address that may be abstract.
    pub fn send_to_addr(&self, buf: &[u8], socket_addr: &SocketAddr) -> io::Result<usize> {
        self.0.send_to(buf, &address::from_unix(socket_addr)?)
    }

    /// Sends `buf` as one message to the peer.
    pub fn send(&self, buf: &[u8]) -> io::Result<usize> {
        self.0.send(buf)
    }

    timeout_methods!(net::UnixDatagram);

    delegate! {
        /// Like [`connect`](Self::connect), for an address that may be abstract.
        fn connect_addr(&self, socket_addr: &SocketAddr) -> ();
        /// The address of the peer.
        fn peer_addr(&self) -> SocketAddr;
        /// Ends receiving, sending or both, on every handle. Threads that wait to do so wake up.
        fn shutdown(&self, how: Shutdown) -> ();
    }
}
