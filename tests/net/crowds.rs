//! In every call that can block, 2,000 threads need no more OS threads than 20.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::time::Duration;

use socket2::SockRef;
use test_support::crowds_need_no_os_threads;
use vstd::net::{Shutdown, TcpStream, UdpSocket};
use vstd::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use vstd::thread;

use crate::support::*;

/// A crowd blocks in `call` on what `prepare` made. `release` then lets that many calls return.
fn check<S: Sync, R>(
    prepare: impl Fn() -> S,
    call: impl Fn(&S) -> io::Result<R> + Sync,
    release: impl Fn(&S, usize),
) {
    isolated_if_virtual(&[], || {
        crowds_need_no_os_threads(|crowd| {
            let subject = prepare();
            thread::scope(|scope| {
                for _ in 0..crowd.size {
                    scope.spawn(|| {
                        crowd.arrive();
                        call(&subject).unwrap();
                    });
                }
                crowd.measure();
                release(&subject, crowd.size);
            });
        });
    });
}

fn unix_pair() -> (UnixStream, UnixStream) {
    UnixStream::pair().unwrap()
}

macro_rules! stream_tests {
    ($module:ident, $pair:ident) => {
        mod $module {
            use super::*;

            #[test]
            fn read() {
                check(
                    $pair,
                    |ends| (&ends.0).read_exact(&mut [0]),
                    |ends, count| send(&ends.1, count),
                );
            }

            #[test]
            fn read_vectored() {
                check(
                    $pair,
                    |ends| (&ends.0).read_vectored(&mut [IoSliceMut::new(&mut [0])]),
                    |ends, count| send(&ends.1, count),
                );
            }

            #[test]
            fn write() {
                check(
                    || filled($pair()),
                    |ends| (&ends.0).write_all(b"x"),
                    |ends, count| receive(&ends.1, ends.2 + count),
                );
            }

            #[test]
            fn write_vectored() {
                check(
                    || filled($pair()),
                    |ends| (&ends.0).write_vectored(&[IoSlice::new(b"x")]),
                    |ends, count| receive(&ends.1, ends.2 + count),
                );
            }
        }
    };
}

stream_tests!(tcp, tcp_pair);
stream_tests!(unix, unix_pair);

fn filled<S: std::os::fd::AsFd>((near, far): (S, S)) -> (S, S, usize) {
    // TCP makes room again as the first bytes are acknowledged.
    let fill_and_settle =
        || Some(fill(&near)).filter(|&len| len > 0).inspect(|_| thread::sleep(3 * BRIEF));
    let len = std::iter::from_fn(fill_and_settle).sum();
    (near, far, len)
}

fn send(mut stream: impl Write, count: usize) {
    stream.write_all(&vec![0; count]).unwrap();
}

fn receive(mut stream: impl Read, count: usize) {
    stream.read_exact(&mut vec![0; count]).unwrap();
}

#[test]
fn tcp_peek() {
    check(tcp_pair, |ends| ends.0.peek(&mut [0]), |ends, _| send(&ends.1, 1));
}

#[test]
fn tcp_accept() {
    let connect_all = |(_, address): &(_, std::net::SocketAddr), count| {
        (0..count).for_each(|_| drop(TcpStream::connect(address).unwrap()));
    };
    check(listen, |(listener, _)| listener.accept(), connect_all);
}

#[test]
fn tcp_accept_on_clones() {
    let accept_until_shut = |(listener, _): &(vstd::net::TcpListener, _)| {
        listener.try_clone().map(|clone| clone.accept().unwrap_err())
    };
    check(listen, accept_until_shut, |(listener, _), _| {
        SockRef::from(listener).shutdown(Shutdown::Both).unwrap();
    });
}

/// The listener keeps its port throughout, so the clients can reach nobody else's.
fn check_connect(connect: impl Fn(&std::net::SocketAddr) -> io::Result<TcpStream> + Sync) {
    check(
        full_listener,
        |(_, address, _)| connect(address),
        |(listener, ..), count| {
            SockRef::from(listener).listen(i32::MAX).unwrap();
            listener.incoming().take(count + 1).for_each(|stream| drop(stream.unwrap()));
        },
    );
}

#[test]
fn tcp_connect() {
    check_connect(|address| TcpStream::connect(address));
}

#[test]
fn tcp_connect_timeout() {
    check_connect(|address| TcpStream::connect_timeout(address, Duration::MAX));
}

fn check_udp<R>(call: impl Fn(&UdpSocket) -> io::Result<R> + Sync) {
    // A shutdown ends every wait, where a burst of datagrams could overflow the socket's buffer.
    let prepare = || {
        let socket = UdpSocket::bind(ANY_PORT).unwrap();
        socket.connect(socket.local_addr().unwrap()).map(|()| socket).unwrap()
    };
    let call_until_shut = |socket: &_| match call(socket) {
        Err(error) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(()),
    };
    check(prepare, call_until_shut, |socket, _| {
        SockRef::from(socket).shutdown(Shutdown::Read).unwrap()
    });
}

#[test]
fn udp_recv() {
    check_udp(|socket| socket.recv(&mut [0]));
}

#[test]
fn udp_recv_from() {
    check_udp(|socket| socket.recv_from(&mut [0]));
}

#[test]
fn udp_peek() {
    check_udp(|socket| socket.peek(&mut [0]));
}

#[test]
fn udp_peek_from() {
    check_udp(|socket| socket.peek_from(&mut [0]));
}

fn unix_listener() -> (UnixListener, std::os::unix::net::SocketAddr) {
    let address = unix_address();
    (UnixListener::bind_addr(&address).unwrap(), address)
}

#[test]
fn unix_accept() {
    check(
        unix_listener,
        |(listener, _)| listener.accept(),
        |(_, address), count| {
            (0..count).for_each(|_| drop(UnixStream::connect_addr(address).unwrap()));
        },
    );
}

#[test]
fn unix_connect() {
    let prepare = || {
        let (listener, address) = unix_listener();
        SockRef::from(&listener).listen(0).unwrap();
        UnixStream::connect_addr(&address).unwrap();
        (listener, address)
    };
    check(
        prepare,
        |(_, address)| UnixStream::connect_addr(address),
        |(listener, _), count| {
            SockRef::from(listener).listen(64).unwrap();
            listener.incoming().take(count + 1).for_each(|stream| drop(stream.unwrap()));
        },
    );
}

fn check_unix_recv<R>(call: impl Fn(&UnixDatagram) -> io::Result<R> + Sync) {
    check(
        || UnixDatagram::pair().unwrap(),
        |ends| call(&ends.0),
        |ends, count| {
            (0..count).for_each(|_| assert_eq!(ends.1.send(b"x").unwrap(), 1));
        },
    );
}

#[test]
fn unix_recv() {
    check_unix_recv(|socket| socket.recv(&mut [0]));
}

#[test]
fn unix_recv_from() {
    check_unix_recv(|socket| socket.recv_from(&mut [0]));
}

fn check_unix_send(call: impl Fn(&UnixDatagram) -> io::Result<usize> + Sync) {
    let prepare = || {
        let address = unix_address();
        let (near, far) = (UnixDatagram::unbound(), UnixDatagram::bind_addr(&address));
        let (near, far) = (near.unwrap(), far.unwrap());
        near.connect_addr(&address).unwrap();
        fill(&near);
        (near, far)
    };
    check(
        prepare,
        |ends| call(&ends.0),
        |ends, count| {
            let lengths = std::iter::repeat_with(|| ends.1.recv(&mut [0; 2]).unwrap());
            lengths.filter(|&len| len == 1).take(count).for_each(drop);
        },
    );
}

#[test]
fn unix_send() {
    check_unix_send(|socket| socket.send(b"x"));
}

#[test]
fn unix_send_to() {
    check_unix_send(|socket| socket.send_to_addr(b"x", &socket.peer_addr()?));
}
