//! A carrier that the monitor has left asleep is there when it is needed.

use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{hint, iter};

use socket2::SockRef;

use crate::net::{TcpListener, TcpStream};
use crate::rt::sched::group::Group;
use crate::rt::sched::scheduler::scheduler;
use crate::thread;

/// With no third carrier to be had, only the one that was left asleep can help.
fn on_one_of_two_carriers(prepare: fn(), body: fn()) {
    test_support::isolated(&[("VSTD_PARALLELISM", "2"), ("VSTD_MAX_CARRIERS", "2")], || {
        prepare();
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

/// Exchanges bytes until the group `is_ready`, and sends a last one. Then the sender goes on
/// with `sent`, and the receiver with `heard`.
fn converse(is_ready: fn(&Group) -> bool, sent: impl FnOnce(), heard: impl FnOnce() + Send) {
    let (mut near, mut far) = tcp_pair();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut byte = [0];
            while far.read_exact(&mut byte).map(|()| byte == [0]).unwrap() {
                far.write_all(&byte).unwrap();
            }
            heard();
        });
        while !is_ready(&scheduler().unwrap().groups[0]) {
            near.write_all(&[0]).and_then(|()| near.read_exact(&mut [0])).unwrap();
            // Short turns keep the pace brisk where system calls are slow.
            (0..20).for_each(|_| thread::sleep(Duration::from_nanos(1)));
        }
        near.write_all(&[1]).unwrap();
        sent();
    });
}

fn one_stands_by(group: &Group) -> bool {
    group.standby.len() == 1
}

fn converse_and_spin(is_ready: fn(&Group) -> bool) {
    let has_heard = AtomicBool::new(false);
    let spin = || {
        while !has_heard.load(Relaxed) {
            hint::spin_loop();
        }
    };
    converse(is_ready, spin, || has_heard.store(true, Relaxed));
}

/// Has the calling thread, and those that it starts, share one core.
fn keep_to_one_core() {
    // SAFETY: all zeroes is an empty set, and the call is given that set's size.
    unsafe {
        let mut cores = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
    }
}

#[test]
fn a_thread_that_starts_to_spin_beside_the_standby_holds_up_no_socket() {
    on_one_of_two_carriers(|| {}, || (0..5).for_each(|_| converse_and_spin(one_stands_by)));
}

/// Two carriers on one core get no more done than one, so the other rests.
#[test]
fn a_thread_that_starts_to_spin_beside_a_resting_carrier_holds_up_nothing() {
    fn one_rests(group: &Group) -> bool {
        group.rest.carriers() == 1
    }
    on_one_of_two_carriers(keep_to_one_core, || {
        for _ in 0..5 {
            thread::scope(|scope| {
                (0..3).for_each(|_| drop(scope.spawn(|| converse(one_rests, || {}, || {}))));
                converse_and_spin(one_rests);
            });
        }
    });
}

/// A lingering close has the monitor ask for a third carrier at once. Its warning that there is
/// none then blocks it for good.
#[test]
fn a_full_stderr_holds_up_no_socket() {
    on_one_of_two_carriers(
        || {},
        || {
            let ((full, _unread), (lingering, mut far)) = (UnixStream::pair().unwrap(), tcp_pair());
            fill(&full);
            let queued = fill(&lingering);
            SockRef::from(&lingering).set_linger(Some(Duration::from_secs(600))).unwrap();
            // SAFETY: both descriptors are open, and nothing owns the second.
            assert_eq!(unsafe { libc::dup2(full.as_raw_fd(), libc::STDERR_FILENO) }, 2);
            let drain = || assert_eq!(far.read_to_end(&mut Vec::new()).unwrap(), queued);
            converse(one_stands_by, || drop(lingering), drain);
        },
    );
}
