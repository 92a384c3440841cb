//! Selects over descriptors, and channels with them.

use std::assert_matches;
use std::io::{Read, Write, pipe};
use std::time::Instant;

use vstd::concurrent::{ScopeBuilder, TaskError};
use vstd::net::{TcpListener, TcpStream};
use vstd::os::unix::net::UnixStream;
use vstd::sync::mpsc;
use vstd::{select, thread};

use crate::support::{AGES, BRIEF, Outcome, on_both_kinds, threads_are_virtual};

#[test]
fn whichever_comes_first_ends_the_wait() {
    on_both_kinds(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ((mut near, far), (mut reader, writer)) =
            (UnixStream::pair().unwrap(), pipe().unwrap());
        let ((sender, receiver), address) = (mpsc::sync_channel(0), listener.local_addr().unwrap());
        let causes: [&(dyn Fn() + Sync); 5] = [
            &|| (&far).write_all(b"x").unwrap(),
            &|| (&writer).write_all(b"x").unwrap(),
            &|| drop(TcpStream::connect(address).unwrap()),
            &|| sender.send(()).unwrap(),
            &|| (),
        ];
        for (index, cause) in causes.iter().enumerate().cycle().take(15) {
            thread::scope(|scope| {
                scope.spawn(|| (thread::sleep(BRIEF), cause()));
                let start = Instant::now();
                let happened = select! {
                    readable(near) => near.read_exact(&mut [0]).map(|()| 0).unwrap(),
                    readable(reader) => reader.read_exact(&mut [0]).map(|()| 1).unwrap(),
                    readable(&listener) => listener.accept().map(|_| 2).unwrap(),
                    recv(receiver) -> _ => 3,
                    default(if index < 4 { AGES } else { BRIEF }) => (assert!(start.elapsed() >= BRIEF), 4).1,
                };
                assert_eq!(happened, index);
            });
        }
    });
}

#[test]
fn a_full_socket_becomes_writable_and_a_closed_one_readable() {
    on_both_kinds(|| {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        near.set_nonblocking(true).unwrap();
        let sent: usize = std::iter::from_fn(|| near.write(&[0; 4096]).ok()).sum();
        select! { writable(near) => unreachable!(), readable(near) => unreachable!(), default => () }
        let (hang_up, told) = mpsc::channel::<()>();
        thread::spawn(move || {
            (thread::sleep(BRIEF), far.read_exact(&mut vec![0; sent]), told.recv())
        });
        select! { readable(near) => unreachable!(), writable(near) => drop(hang_up) }
        select! { readable(near) => assert_eq!(near.read(&mut [0]).unwrap(), 0) }
    });
}

#[test]
fn a_busy_channel_does_not_starve_a_descriptor_nor_a_file_a_channel() {
    on_both_kinds(|| {
        let (file, closed) = (tempfile::tempfile().unwrap(), mpsc::channel::<()>().1);
        let reads =
            (0..2000).filter(|_| select! { readable(file) => true, recv(closed) -> _ => false });
        assert_matches!(reads.count(), 800..1200);
    });
}

#[test]
fn a_deadline_ends_the_wait() {
    on_both_kinds(|| {
        let (near, _far) = UnixStream::pair().unwrap();
        let outcome: Outcome = ScopeBuilder::new().timeout(BRIEF).all_succeed(|_| {
            select! {
                readable(near) => unreachable!(),
            }
        });
        assert_matches!(outcome, Err(TaskError::TimedOut));
    });
}

#[test]
fn a_select_needs_no_free_descriptor() {
    test_support::isolated(&[], || {
        threads_are_virtual();
        let ((reader, _writer), (sender, receiver)) = (pipe().unwrap(), mpsc::channel());
        let limit = libc::rlimit { rlim_cur: 100, rlim_max: 100 };
        // SAFETY: `limit` is valid for the call.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let _all: Vec<_> = std::iter::from_fn(|| reader.try_clone().ok()).collect();
        thread::spawn(move || (thread::sleep(BRIEF), sender.send(7)));
        select! { readable(reader) => unreachable!(), recv(receiver) -> it => assert_eq!(it, Ok(7)) }
    });
}
