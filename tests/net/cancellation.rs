//! Every call that can wait ends when its task is cancelled, on either kind of thread.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use socket2::SockRef;
use test_support::isolated;
use vstd::concurrent::{self, Cancelled, Executor};
use vstd::net::{TcpStream, UdpSocket};
use vstd::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

use crate::support::*;

fn in_both_modes(body: fn()) {
    isolated(&[], body);
    isolated(&[("VSTD_THREADS", "os")], body);
}

/// Runs `call` in a task, cancels that once `call` has had time to block, and returns its result.
fn cancel_during<R: Send + 'static>(call: impl FnOnce() -> R + Send + 'static) -> R {
    let (started, has_started) = std::sync::mpsc::channel();
    let (sender, result) = std::sync::mpsc::channel();
    let executor = Executor::new();
    let task = executor.submit(move || {
        started.send(()).unwrap();
        sender.send(call()).unwrap();
    });
    has_started.recv().unwrap();
    let_it_block();
    task.cancel();
    result.recv().unwrap()
}

#[track_caller]
fn assert_cancellable<S: Send + 'static, R: 'static>(subject: S, call: fn(&S) -> io::Result<R>) {
    let until_it_fails = move || std::iter::repeat_with(|| call(&subject)).find_map(Result::err);
    let error = cancel_during(until_it_fails).unwrap();
    assert_ne!(error.kind(), io::ErrorKind::Interrupted);
    assert!(error.downcast::<Cancelled>().is_ok());
}

#[test]
fn stream_calls_are_cancellable() {
    in_both_modes(|| {
        const BLOCK: &[u8] = &[0; 1 << 16];
        assert_cancellable(tcp_pair(), |ends| (&ends.0).read(&mut [0]));
        assert_cancellable(tcp_pair(), |ends| ends.0.peek(&mut [0]));
        assert_cancellable(tcp_pair(), |ends| {
            (&ends.0).read_vectored(&mut [IoSliceMut::new(&mut [0])])
        });
        assert_cancellable(tcp_pair(), |ends| (&ends.0).write(BLOCK));
        assert_cancellable(tcp_pair(), |ends| (&ends.0).write_vectored(&[IoSlice::new(BLOCK)]));
        assert_cancellable(UnixStream::pair().unwrap(), |ends| (&ends.0).read(&mut [0]));
        assert_cancellable(UnixStream::pair().unwrap(), |ends| (&ends.0).write(BLOCK));
    });
}

#[test]
fn accepts_and_connects_are_cancellable() {
    in_both_modes(|| {
        assert_cancellable(listen(), |(listener, _)| listener.accept());
        assert_cancellable(full_listener(), |full| TcpStream::connect(full.1));
        assert_cancellable(full_listener(), |full| {
            TcpStream::connect_timeout(&full.1, Duration::MAX)
        });
        assert_cancellable(UnixListener::bind_addr(&unix_address()).unwrap(), UnixListener::accept);
        let listener = UnixListener::bind_addr(&unix_address()).unwrap();
        SockRef::from(&listener).listen(0).unwrap();
        assert_cancellable(listener, |listener| UnixStream::connect_addr(&listener.local_addr()?));
    });
}

#[test]
fn datagram_calls_are_cancellable() {
    in_both_modes(|| {
        let udp = || UdpSocket::bind(ANY_PORT).unwrap();
        assert_cancellable(udp(), |socket| socket.recv(&mut [0]));
        assert_cancellable(udp(), |socket| socket.recv_from(&mut [0]));
        assert_cancellable(udp(), |socket| socket.peek_from(&mut [0]));
        assert_cancellable(UnixDatagram::pair().unwrap(), |ends| ends.0.recv_from(&mut [0]));
        assert_cancellable(UnixDatagram::pair().unwrap(), |ends| ends.0.send(b"x"));
        let named = UnixDatagram::bind_addr(&unix_address()).unwrap();
        assert_cancellable(named, |socket| socket.send_to_addr(b"x", &socket.local_addr()?));
    });
}

#[test]
fn a_cancelled_write_reports_what_it_sent() {
    in_both_modes(|| {
        let (mut near, mut far) = tcp_pair();
        let sent = cancel_during(move || near.write(&vec![0; 64 << 20]).unwrap_or(0));
        assert!(sent < 64 << 20);
        assert_eq!(far.read_to_end(&mut Vec::new()).unwrap(), sent);
    });
}

#[test]
fn an_accept_that_rivals_keep_beating_is_still_cancellable() {
    in_both_modes(|| {
        let (listener, address) = listen();
        let listener = Arc::new(listener);
        let rival = listener.try_clone().unwrap();
        std::thread::spawn(move || rival.incoming().for_each(drop));
        for _ in 0..10 {
            let clients = std::thread::spawn(move || {
                (0..20).for_each(|_| drop(TcpStream::connect(address).unwrap()));
            });
            assert_cancellable(listener.clone(), |listener| listener.accept());
            clients.join().unwrap();
        }
    });
}

#[test]
fn a_shielded_read_outlasts_the_cancellation() {
    in_both_modes(|| {
        let (mut near, mut far) = tcp_pair();
        let shielded_read = move || {
            concurrent::shield(|| {
                vstd::thread::spawn(move || {
                    vstd::thread::sleep(3 * BRIEF);
                    far.write_all(b"x").unwrap();
                });
                near.read(&mut [0]).unwrap()
            })
        };
        assert_eq!(cancel_during(shielded_read), 1);
    });
}
