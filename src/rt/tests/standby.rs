//! A carrier that the monitor has sent to stand by is there when it is needed.

use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{hint, iter};

use socket2::SockRef;

use crate::net::{TcpListener, TcpStream};
use crate::rt::sched::scheduler::scheduler;
use crate::thread;

/// With no third carrier to be had, only the one that stands by can help.
fn on_one_of_two_carriers(body: fn()) {
    test_support::isolated(&[("VSTD_PARALLELISM", "2"), ("VSTD_MAX_CARRIERS", "2")], || {
        // No turn is brisk under qemu.
        let applies = || thread::is_virtual() && !test_support::is_emulated();
        thread::spawn(move || applies().then(body)).join().unwrap();
    });
}

fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

/// Writes until a write would block, and returns how much that was.
fn fill(socket: &impl AsFd) -> usize {
    let send = || SockRef::from(socket).send_with_flags(&[0; 4096], libc::MSG_DONTWAIT).ok();
    iter::from_fn(send).sum()
}

/// Exchanges bytes until the other carrier stands by, and sends a last one. Then the sender goes on
/// with `sent`, and the receiver with `heard`.
fn converse(sent: impl FnOnce(), heard: impl FnOnce() + Send) {
    let (mut near, mut far) = tcp_pair();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut byte = [0];
            while far.read_exact(&mut byte).map(|()| byte == [0]).unwrap() {
                far.write_all(&byte).unwrap();
            }
            heard();
        });
        while scheduler().unwrap().groups[0].standby.len() == 0 {
            near.write_all(&[0]).and_then(|()| near.read_exact(&mut [0])).unwrap();
            // Short turns keep the pace brisk where system calls are slow.
            (0..20).for_each(|_| thread::sleep(Duration::from_nanos(1)));
        }
        near.write_all(&[1]).unwrap();
        sent();
    });
}

#[test]
fn a_thread_that_starts_to_spin_holds_up_no_socket() {
    on_one_of_two_carriers(|| {
        for _ in 0..5 {
            let has_heard = AtomicBool::new(false);
            let spin = || {
                while !has_heard.load(Relaxed) {
                    hint::spin_loop();
                }
            };
            converse(spin, || has_heard.store(true, Relaxed));
        }
    });
}

/// A lingering close has the monitor ask for a third carrier at once. Its warning that there is
/// none then blocks it for good.
#[test]
fn a_full_stderr_holds_up_no_socket() {
    on_one_of_two_carriers(|| {
        let ((full, _unread), (lingering, mut far)) = (UnixStream::pair().unwrap(), tcp_pair());
        fill(&full);
        let queued = fill(&lingering);
        SockRef::from(&lingering).set_linger(Some(Duration::from_secs(600))).unwrap();
        // SAFETY: both descriptors are open, and nothing owns the second.
        assert_eq!(unsafe { libc::dup2(full.as_raw_fd(), libc::STDERR_FILENO) }, 2);
        let drain = || assert_eq!(far.read_to_end(&mut Vec::new()).unwrap(), queued);
        converse(|| drop(lingering), drain);
    });
}
