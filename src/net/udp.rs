use std::io;
use std::net::{self, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use super::socket::macros::{delegate, socket_type, timeout_methods};
use super::socket::{Socket, address};
use crate::rt::may_block;

socket_type! {
    /// A UDP socket, like [`std::net::UdpSocket`].
    ///
    /// A datagram that is longer than the buffer it is received into loses its end.
    ///
    /// ```
    /// use vstd::net::UdpSocket;
    ///
    /// let socket = UdpSocket::bind("127.0.0.1:0")?;
    /// socket.send_to(b"note to self", socket.local_addr()?)?;
    /// let mut start = [0; 4];
    /// assert_eq!(socket.recv_from(&mut start)?, (4, socket.local_addr()?));
    /// # Ok::<(), vstd::io::Error>(())
    /// ```
    UdpSocket(net::UdpSocket): Udp, address SocketAddr
}

impl UdpSocket {
    /// Binds to the first of the addresses that can be had. With port 0 the system picks one.
    pub fn bind<A: ToSocketAddrs>(addr: A) -> io::Result<UdpSocket> {
        may_block(|| net::UdpSocket::bind(addr)).map(Socket::fresh).map(UdpSocket)
    }

    /// Chooses the peer to which [`send`](Self::send) sends, and from which alone datagrams are
    /// received. Nothing goes over the network.
    pub fn connect<A: ToSocketAddrs>(&self, addr: A) -> io::Result<()> {
        may_block(|| self.0.std().connect(addr))
    }

    /// Waits for a datagram, and returns how much of it is in `buf`, and who sent it.
    pub fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (len, sender) = self.0.recv_from(buf)?;
        Ok((len, address::to_internet(&sender)?))
    }

    /// Like [`recv_from`](Self::recv_from), but leaves the datagram to be received again.
    pub fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (len, sender) = self.0.peek_from(buf)?;
        Ok((len, address::to_internet(&sender)?))
    }

    /// Waits for a datagram, and returns how much of it is in `buf`.
    pub fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.recv(buf)
    }

    /// Like [`recv`](Self::recv), but leaves the datagram to be received again.
    pub fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.peek_from(buf).map(|(len, _)| len)
    }

    /// Sends `buf` as one datagram to the first of the addresses.
    pub fn send_to<A: ToSocketAddrs>(&self, buf: &[u8], addr: A) -> io::Result<usize> {
        match may_block(|| addr.to_socket_addrs())?.next() {
            Some(target) => self.0.send_to(buf, &target.into()),
            // std supplies the error.
            None => self.0.std().send_to(buf, &[][..]),
        }
    }

    /// Sends `buf` as one datagram to the peer chosen with [`connect`](Self::connect).
    pub fn send(&self, buf: &[u8]) -> io::Result<usize> {
        self.0.send(buf)
    }

    timeout_methods!(net::UdpSocket);

    delegate! {
        /// The peer chosen with [`connect`](Self::connect).
        fn peer_addr(&self) -> SocketAddr;
        /// Allows or forbids sending to broadcast addresses (`SO_BROADCAST`).
        fn set_broadcast(&self, broadcast: bool) -> ();
        /// Whether sending to broadcast addresses is allowed.
        fn broadcast(&self) -> bool;
        /// Sets how many hops outgoing packets may take (`IP_TTL`).
        fn set_ttl(&self, ttl: u32) -> ();
        /// How many hops outgoing packets may take.
        fn ttl(&self) -> u32;
        /// Sets whether this host receives the IPv4 multicasts that the socket sends.
        fn set_multicast_loop_v4(&self, multicast_loop_v4: bool) -> ();
        /// Whether this host receives the IPv4 multicasts that the socket sends.
        fn multicast_loop_v4(&self) -> bool;
        /// Sets whether this host receives the IPv6 multicasts that the socket sends.
        fn set_multicast_loop_v6(&self, multicast_loop_v6: bool) -> ();
        /// Whether this host receives the IPv6 multicasts that the socket sends.
        fn multicast_loop_v6(&self) -> bool;
        /// Sets how many hops IPv4 multicasts may take. At first it is 1, the local network.
        fn set_multicast_ttl_v4(&self, multicast_ttl_v4: u32) -> ();
        /// How many hops IPv4 multicasts may take.
        fn multicast_ttl_v4(&self) -> u32;
        /// Joins a group on the interface with this address. If that is unspecified, the system
        /// picks one.
        fn join_multicast_v4(&self, multiaddr: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Joins a group on the interface with this index. If that is 0, the system picks one.
        fn join_multicast_v6(&self, multiaddr: &Ipv6Addr, interface: u32) -> ();
        /// Undoes [`join_multicast_v4`](Self::join_multicast_v4).
        fn leave_multicast_v4(&self, multiaddr: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Undoes [`join_multicast_v6`](Self::join_multicast_v6).
        fn leave_multicast_v6(&self, multiaddr: &Ipv6Addr, interface: u32) -> ();
    }
}
