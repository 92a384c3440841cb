use std::io;
use std::net::{self, Shutdown, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use super::socket::connect;
use super::socket::macros::{delegate, socket_type, stream_io, timeout_methods};

socket_type! {
    /// A TCP connection, like [`std::net::TcpStream`]. Dropping its last handle closes it.
    ///
    /// One `write` sends its whole buffer, unless a timeout or an error ends it early. Any number
    /// of threads may read and write at once, through `&TcpStream` or through clones.
    TcpStream(net::TcpStream): TcpStream, address SocketAddr
}

stream_io!(TcpStream, &TcpStream);

impl TcpStream {
    /// Connects to the first of the addresses that accepts, or returns the last one's error.
    pub fn connect<A: ToSocketAddrs>(addr: A) -> io::Result<TcpStream> {
        connect::tcp(addr).map(TcpStream)
    }

    /// Connects to one address, or fails with [`TimedOut`](io::ErrorKind::TimedOut) after
    /// `timeout`, which must not be zero.
    pub fn connect_timeout(addr: &SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
        connect::tcp_within(addr, timeout).map(TcpStream)
    }

    /// Like `read`, but leaves the bytes to be read again.
    pub fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.peek_stream(buf)
    }

    timeout_methods!(net::TcpStream);

    delegate! {
        /// The address of the other end.
        fn peer_addr(&self) -> SocketAddr;
        /// Ends reading, writing or both, on every handle. Threads that wait to do so wake up.
        fn shutdown(&self, how: Shutdown) -> ();
        /// Sets `TCP_NODELAY`, with which small writes go out at once rather than being merged.
        fn set_nodelay(&self, nodelay: bool) -> ();
        /// Whether `TCP_NODELAY` is set.
        fn nodelay(&self) -> bool;
        /// Sets how many hops outgoing packets may take (`IP_TTL`).
        fn set_ttl(&self, ttl: u32) -> ();
        /// How many hops outgoing packets may take.
        fn ttl(&self) -> u32;
    }
}
