#![cfg(linux_kernel)]

use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;

use socket2::SockRef;
use test_support::{isolated, open_descriptors};
use vstd::concurrent::{self, Cancelled, Executor, ScopeBuilder};
use vstd::net::{TcpListener, TcpStream, UdpSocket};
use vstd::os::unix::net::UnixStream;
use vstd::thread;

use crate::support::*;

const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

/// Each blocks for ever.
const CALLS: [fn() -> io::Result<()>; 7] = [
    || TcpListener::bind(ANY_PORT)?.accept().map(drop),
    || pair().0.read_exact(&mut [0]),
    || pair().0.peek(&mut [0]).map(drop),
    || io::copy(&mut io::repeat(0), &mut pair().0).map(drop),
    || UdpSocket::bind(ANY_PORT)?.recv_from(&mut [0]).map(drop),
    || UnixStream::pair()?.0.read_to_end(&mut Vec::new()).map(drop),
    || {
        let listener = TcpListener::bind(ANY_PORT)?;
        SockRef::from(&listener).listen(0)?;
        let connect = |_| TcpStream::connect(listener.local_addr()?);
        (0..8).map(connect).collect::<io::Result<Vec<_>>>().map(drop)
    },
];

#[track_caller]
fn assert_reports_cancellation(result: io::Result<()>) {
    let error = result.unwrap_err();
    assert!(Cancelled::caused(&error) && error.kind() != io::ErrorKind::Interrupted, "{error:?}");
}

#[test]
fn every_blocked_call_reports_a_cancellation() {
    for call in CALLS {
        assert_reports_cancellation(cancelled_in(call).unwrap());
    }
}

#[test]
fn a_deadline_ends_a_call_in_the_body_on_any_kind_of_thread() {
    on_both_kinds(|| {
        for call in CALLS {
            assert_timed_out(ScopeBuilder::new().timeout(BRIEF).all_succeed(|_| {
                assert_reports_cancellation(call());
                Ok(())
            }));
        }
    });
}

#[test]
fn a_failing_subtask_ends_the_bodys_call_and_leaves_the_socket_usable() {
    on_both_kinds(|| {
        let (mut near, mut far) = pair();
        let outcome = concurrent::scope(|scope| {
            scope
                .fork(|| concurrent::sleep(BRIEF).map_or(Ok(()), |()| Err(io::Error::other("no"))));
            near.read_exact(&mut [0])
        });
        assert_eq!(outcome.unwrap_err().to_string(), "no");
        far.write_all(b"!").unwrap();
        near.read_exact(&mut [0]).unwrap();
    });
}

#[test]
fn no_byte_is_lost_to_a_cancellation() {
    on_both_kinds(|| {
        let (executor, (near, mut far)) = (Executor::new(), pair());
        let near = Arc::new(near);
        far.set_nodelay(true).unwrap();
        for byte in 0..=255 {
            let theirs = near.clone();
            let read = move || {
                let mut buffer = [0];
                (&*theirs).read(&mut buffer).map(|_| buffer[0])
            };
            let reader = executor.submit(read.clone());
            (0..byte % 4).for_each(|_| thread::yield_now());
            far.write_all(&[byte]).unwrap();
            reader.cancel();
            let received = reader.join().ok().and_then(Result::ok);
            assert_eq!(received.unwrap_or_else(|| read().unwrap()), byte);
        }
    });
}

#[test]
fn no_connection_is_lost_to_a_cancellation() {
    on_both_kinds(|| {
        let (executor, listener) =
            (Executor::new(), Arc::new(TcpListener::bind(ANY_PORT).unwrap()));
        for round in 0..100 {
            let theirs = listener.clone();
            let acceptor = executor.submit(move || theirs.accept());
            (0..round % 4).for_each(|_| thread::yield_now());
            let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            acceptor.cancel();
            let accepted = acceptor.join().ok().and_then(Result::ok);
            let (_, peer) = accepted.unwrap_or_else(|| listener.accept().unwrap());
            assert_eq!(peer, client.local_addr().unwrap());
        }
    });
}

#[test]
fn os_threads_leave_no_descriptor_behind() {
    isolated(&[("VSTD_THREADS", "os")], || {
        let before = open_descriptors();
        every_blocked_call_reports_a_cancellation();
        a_deadline_ends_a_call_in_the_body_on_any_kind_of_thread();
        assert_eq!(open_descriptors(), before);
    });
}
