use std::io;
use std::iter::FusedIterator;
use std::net::{self, SocketAddr, ToSocketAddrs};

use socket2::SockRef;

use super::socket::Socket;
use super::socket::macros::{delegate, socket_type};
use super::tcp_stream::TcpStream;
use crate::rt::may_block;

socket_type! {
    /// A socket that accepts TCP connections, like [`std::net::TcpListener`].
    ///
    /// ```no_run
    /// use vstd::net::TcpListener;
    /// use vstd::{io, thread};
    ///
    /// for stream in TcpListener::bind("127.0.0.1:7000")?.incoming() {
    ///     let stream = stream?;
    ///     thread::spawn(move || io::copy(&mut &stream, &mut &stream));
    /// }
    /// # Ok::<(), io::Error>(())
    /// ```
    TcpListener(net::TcpListener): Listener, address SocketAddr
}

impl TcpListener {
    /// Listens on the first of the addresses that can be bound. With port 0 the system picks one.
    ///
    /// The backlog is the largest that the system allows.
    pub fn bind<A: ToSocketAddrs>(addr: A) -> io::Result<TcpListener> {
        let listener = may_block(|| net::TcpListener::bind(addr))?;
        // Beyond std's 128, clients that arrive together would wait a second to be heard again.
        SockRef::from(&listener).listen(i32::MAX)?;
        Ok(TcpListener(Socket::fresh(listener)))
    }

    /// Waits for a connection, and returns it with the peer's address.
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (socket, peer) = self.0.accept(net::TcpListener::accept)?;
        Ok((TcpStream(socket), peer))
    }

    /// The results of calling [`accept`](Self::accept) again and again, without the addresses.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming { listener: self }
    }

    delegate! {
        /// Sets how many hops outgoing packets may take (`IP_TTL`).
        fn set_ttl(&self, ttl: u32) -> ();
        /// How many hops outgoing packets may take.
        fn ttl(&self) -> u32;
        /// Tries to set `IPV6_V6ONLY`.
        #[deprecated = "a listener is already bound, and by then the option cannot change"]
        #[allow(deprecated)]
        fn set_only_v6(&self, only_v6: bool) -> ();
        /// Whether `IPV6_V6ONLY` is set.
        #[deprecated = "a listener is already bound, and by then the option cannot change"]
        #[allow(deprecated)]
        fn only_v6(&self) -> bool;
    }
}

/// The endless iterator that [`TcpListener::incoming`] returns.
#[derive(Debug)]
#[must_use = "no connection is accepted until the iterator is advanced"]
pub struct Incoming<'a> {
    listener: &'a TcpListener,
}

impl Iterator for Incoming<'_> {
    type Item = io::Result<TcpStream>;

    fn next(&mut self) -> Option<io::Result<TcpStream>> {
        Some(self.listener.accept().map(|(stream, _)| stream))
    }
}

impl FusedIterator for Incoming<'_> {}
