use std::io::{Read, Write};
use std::net::ToSocketAddrs;
use std::process::{Command, Stdio};
use std::thread;

use intercept_tests::{Kind, MOMENT, on_both_kinds, outcome};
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

#[test]
fn a_wait_for_a_child_unmounts() {
    let waits: [fn(i32) -> i32; 3] = [
        |child| unsafe {
            let mut status = 0;
            assert_eq!(libc::waitpid(child, &mut status, 0), child);
            libc::WEXITSTATUS(status)
        },
        |child| unsafe {
            let (mut info, options) = (std::mem::zeroed(), libc::WEXITED | libc::WNOWAIT);
            assert_eq!(libc::waitid(libc::P_PID, child as _, &mut info, options), 0);
            assert_eq!(libc::wait4(child, &mut 0, 0, &mut std::mem::zeroed()), info.si_pid());
            info.si_status()
        },
        |child| unsafe {
            let (mut info, pidfd) =
                (std::mem::zeroed(), libc::syscall(libc::SYS_pidfd_open, child, 0));
            assert_eq!(libc::waitid(libc::P_PIDFD, pidfd as _, &mut info, libc::WEXITED), 0);
            info.si_status()
        },
    ];
    test_support::isolated(&intercept_tests::ONE_CARRIER, || {
        for (kind, wait) in
            [Kind::Platform, Kind::Virtual].into_iter().flat_map(|it| waits.map(|wait| (it, wait)))
        {
            #[expect(clippy::zombie_processes, reason = "it is waited for by number")]
            let mut child = Command::new("sh")
                .args(["-c", "read line; exit 7"])
                .stdin(Stdio::piped())
                .spawn()
                .unwrap();
            let (id, input) = (child.id() as i32, child.stdin.take());
            let waiter =
                kind.spawn(move || (wait(id), outcome(unsafe { libc::waitpid(id, &mut 0, 0) })));
            kind.soon(move || drop(input));
            assert_eq!(waiter.join().unwrap(), (7, Err(libc::ECHILD)));
        }
    });
}

#[test]
fn the_stop_of_a_traced_child_is_reported() {
    on_both_kinds(|_| unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::ptrace(libc::PTRACE_TRACEME);
            thread::sleep(MOMENT);
            libc::raise(libc::SIGSTOP);
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert!(libc::WIFSTOPPED(status));
        libc::kill(child, libc::SIGKILL);
        assert_eq!(
            (libc::waitpid(child, &mut status, 0), libc::WTERMSIG(status)),
            (child, libc::SIGKILL)
        );
    });
}

#[test]
fn waits_for_children_leave_the_program_its_descriptors() {
    test_support::isolated(&intercept_tests::ONE_CARRIER, || {
        let limit = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let (input, feed) = std::io::pipe().unwrap();
        let start = |_| {
            let mut child = Command::new("cat").stdin(input.try_clone().unwrap()).spawn().unwrap();
            Kind::Virtual.spawn(move || child.wait().unwrap())
        };
        let waiters: Vec<_> = (0..100).map(start).collect();
        Kind::Virtual.spawn(intercept_tests::let_others_park).join().unwrap();
        let files: Result<Vec<_>, _> = (0..30).map(|_| input.try_clone()).collect();
        drop((files.unwrap(), feed));
        assert!(waiters.into_iter().all(|it| it.join().unwrap().success()));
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
