//! Connecting without blocking. Nobody else has the socket yet, so its mode can be switched.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net as unix;
use std::time::Duration;

use socket2::{Domain, SockRef, Type};

use super::call::{self};
use super::{Direction, Socket, StdSocket, address};
use crate::driver::syscall::poll_now;
use crate::driver::syscall::would_block;
use crate::rt::{cancel, deadline_after, may_block};

fn nonblocking_stream<T: StdSocket>(domain: Domain) -> io::Result<Socket<T>> {
    let socket = socket2::Socket::new(domain, Type::STREAM.nonblocking(), None)?;
    Ok(Socket::fresh(OwnedFd::from(socket).into()))
}

/// Connects to the first of `addresses` that accepts.
pub(crate) fn tcp(addresses: impl ToSocketAddrs) -> io::Result<Socket<TcpStream>> {
    if call::enter()? {
        return may_block(|| TcpStream::connect(addresses)).map(Socket::fresh);
    }
    let mut last_error = None;
    for address in may_block(|| addresses.to_socket_addrs())? {
        match tcp_without_blocking(&address, None) {
            Err(error) if !cancel::is_pending() => last_error = Some(error),
            Err(_) => return Err(cancel::error()),
            connected => return connected,
        }
    }
    // With no address at all, std supplies the error.
    last_error.map_or_else(|| TcpStream::connect(&[][..]).map(Socket::fresh), Err)
}

pub(crate) fn tcp_within(address: &SocketAddr, timeout: Duration) -> io::Result<Socket<TcpStream>> {
    // A timeout of zero is an error, and std supplies it.
    if call::enter()? || timeout.is_zero() {
        return TcpStream::connect_timeout(address, timeout).map(Socket::fresh);
    }
    tcp_without_blocking(address, Some(timeout))
}

fn tcp_without_blocking(
    address: &SocketAddr,
    timeout: Option<Duration>,
) -> io::Result<Socket<TcpStream>> {
    let socket = nonblocking_stream::<TcpStream>(Domain::for_address(*address))?;
    match SockRef::from(socket.std()).connect(&(*address).into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
        _ => socket.std().set_nonblocking(false)?,
    }
    let deadline = timeout.and_then(deadline_after);
    let outcome = socket
        .call("connect", Direction::Write)?
        .uninterruptible()
        .until(deadline)
        .run_without_blocking(|_| match poll_now(socket.fd(), libc::POLLOUT)? {
            0 => Err(would_block()),
            libc::POLLOUT => Ok(None),
            _ => Ok(socket.take_error()?.or(Some(io::ErrorKind::ConnectionAborted.into()))),
        });
    match outcome {
        Ok(None) => Ok(socket),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(io::Error::new(io::ErrorKind::TimedOut, "connection timed out"))
        }
        Ok(Some(error)) | Err(error) => Err(error),
    }
}

/// A full backlog makes this wait, and no event says when there is room.
pub(crate) fn unix(address: &unix::SocketAddr) -> io::Result<Socket<unix::UnixStream>> {
    if call::enter()? {
        return unix::UnixStream::connect_addr(address).map(Socket::fresh);
    }
    let address = &address::from_unix(address)?;
    let socket = nonblocking_stream::<unix::UnixStream>(Domain::UNIX)?;
    let connect = |_| SockRef::from(socket.std()).connect(address);
    socket.call("connect", Direction::Write)?.unannounced().run_without_blocking(connect)?;
    socket.std().set_nonblocking(false)?;
    Ok(socket)
}
