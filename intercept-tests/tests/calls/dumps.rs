use std::os::fd::AsRawFd;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use intercept_tests::{Kind, ONE_CARRIER};

use crate::sockets::{recv, tcp_pair};

#[test]
fn a_dump_shows_intercepted_waits() {
    test_support::isolated(&ONE_CARRIER, || {
        let ((near, _far), (_sender, receiver)) = (tcp_pair(), mpsc::channel::<()>());
        let fd = near.as_raw_fd();
        Kind::Virtual.spawn(move || recv(&near, 1, 0));
        Kind::Virtual.spawn(move || receiver.recv());
        Kind::Virtual.spawn(|| thread::sleep(Duration::MAX));
        test_support::eventually("the dump has all three waits", || {
            let dump = vstd::runtime::dump();
            let waits = dump.threads.iter().filter_map(|thread| thread.wait.as_ref());
            let mut waits: Vec<_> = waits.map(|wait| (wait.kind, wait.descriptor)).collect();
            waits.sort();
            waits == [("futex", None), ("read", Some(fd)), ("sleep", None)]
        });
    });
}
