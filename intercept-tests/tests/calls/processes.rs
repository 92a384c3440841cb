use std::io::{Read, Write};
use std::net::ToSocketAddrs;
use std::process::{Command, Stdio};
use std::thread;

use intercept_tests::{Kind, MOMENT, on_both_kinds};
use vstd::runtime::current_carrier;

use crate::pipes::anonymous;

#[test]
fn a_forked_child_makes_plain_calls() {
    on_both_kinds(|_| unsafe {
        let ((mut from_parent, mut to_child), (mut from_child, mut to_parent)) =
            (anonymous(), anonymous());
        let (child, mut byte) = (libc::fork(), [0]);
        if child == 0 {
            thread::sleep(MOMENT);
            let echoed =
                from_parent.read_exact(&mut byte).and_then(|()| to_parent.write_all(&byte));
            libc::_exit(echoed.is_err().into());
        }
        thread::sleep(2 * MOMENT);
        to_child.write_all(b"x").unwrap();
        from_child.read_exact(&mut byte).unwrap();
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status, &byte), (child, 0, b"x"));
    });
}

#[test]
fn talking_to_a_child_unmounts() {
    on_both_kinds(|kind| {
        let piped = Stdio::piped;
        let mut child =
            Command::new("cat").stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        kind.soon(move || input.write_all(&intercept_tests::pattern(1 << 20)).unwrap());
        assert!(child.wait_with_output().unwrap().stdout == intercept_tests::pattern(1 << 20));
    });
}

/// Neither call lasts long enough for the monitor to act, though on a loaded machine it may move a
/// processor now and then.
#[test]
fn lookups_and_waits_for_a_child_give_up_the_processor() {
    let calls: [fn(); 2] = [
        || assert!("localhost:1".to_socket_addrs().unwrap().all(|it| it.ip().is_loopback())),
        || assert_eq!(unsafe { libc::wait(std::ptr::null_mut()) }, -1),
    ];
    test_support::isolated(&[("VSTD_THREADS", "virtual"), ("VSTD_PARALLELISM", "1")], || {
        for call in calls {
            let has_moved = move || {
                let before = current_carrier();
                call();
                Kind::Virtual.spawn(current_carrier).join().unwrap() != before
            };
            let moves = (0..20).filter(|_| Kind::Virtual.spawn(has_moved).join().unwrap());
            assert!(moves.count() > 10);
        }
    });
}
