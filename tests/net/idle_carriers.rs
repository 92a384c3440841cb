//! Carriers that the monitor has left asleep are there when they are needed.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use socket2::SockRef;
use vstd::thread;

use crate::support::*;

/// With no third carrier to be had, only the one that was left asleep can help.
const TWO_CARRIERS: [(&str, &str); 2] = [("VSTD_PARALLELISM", "2"), ("VSTD_MAX_CARRIERS", "2")];

/// Exchanges bytes for a while and sends a last one. Then the sender goes on with `sent`, and
/// the receiver with `heard`.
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
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(50) {
            near.write_all(&[0]).and_then(|()| near.read_exact(&mut [0])).unwrap();
        }
        near.write_all(&[1]).unwrap();
        sent();
    });
}

fn converse_and_spin() {
    let has_heard = AtomicBool::new(false);
    let spin = || {
        while !has_heard.load(Relaxed) {
            std::hint::spin_loop();
        }
    };
    converse(spin, || has_heard.store(true, Relaxed));
}

/// A brisk exchange sends the idle carrier to stand by, outside the reactor.
#[test]
fn a_thread_that_starts_to_spin_after_a_brisk_exchange_holds_up_no_socket() {
    isolated_if_virtual(&TWO_CARRIERS, || {
        (0..5).for_each(|_| on_virtual_thread(converse_and_spin))
    });
}

/// A lingering close has the monitor ask for a third carrier at once. Its warning that there is
/// none then blocks it for good.
#[test]
fn a_full_stderr_holds_up_no_socket() {
    isolated_if_virtual(&TWO_CARRIERS, || {
        let ((full, unread), (lingering, mut far)) = (UnixStream::pair().unwrap(), tcp_pair());
        fill(&full);
        let queued = fill(&lingering);
        SockRef::from(&lingering).set_linger(Some(Duration::from_secs(600))).unwrap();
        // SAFETY: both descriptors are open, and nothing owns the second.
        assert_eq!(unsafe { libc::dup2(full.as_raw_fd(), libc::STDERR_FILENO) }, 2);
        let drain = || assert_eq!(far.read_to_end(&mut Vec::new()).unwrap(), queued);
        on_virtual_thread(|| converse(|| drop(lingering), drain));
        drop(unread);
    });
}
