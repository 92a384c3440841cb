use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use intercept_tests::{Kind, MOMENT, let_others_park, on_one_carrier, pattern};
use libc::ECANCELED;
use socket2::{Domain, Socket, Type};
use vstd::concurrent::{Executor, ScopeBuilder};

use crate::pipes::anonymous;
use crate::polling::poll;
use crate::sockets::{any_port, full_listener, recv, tcp_pair};

/// What `task` returns, given that it is cancelled once it waits.
fn cancelled<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> T {
    let (executor, (sender, receiver)) = (Executor::new(), mpsc::channel());
    let task = executor.submit(move || sender.send(task()).unwrap());
    let_others_park();
    task.cancel();
    receiver.recv().expect("the task did not unwind")
}

#[test]
fn socket_calls_return_ecanceled() {
    on_one_carrier(|| {
        let errno = |error: std::io::Error| error.raw_os_error();
        let (near, _far) = tcp_pair();
        let fd = near.as_raw_fd();
        assert_eq!(cancelled(move || recv(&fd, 1, 0)), Err(ECANCELED));
        assert_eq!(cancelled(move || poll([(fd, libc::POLLIN)], -1)), Err(ECANCELED));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert_eq!(cancelled(move || errno(listener.accept().unwrap_err())), Some(ECANCELED));
        let (listener, _first) = full_listener(&any_port());
        let (client, address) = (
            Socket::new(Domain::IPV4, Type::STREAM, None).unwrap(),
            listener.local_addr().unwrap(),
        );
        assert_eq!(
            cancelled(move || errno(client.connect(&address).unwrap_err())),
            Some(ECANCELED)
        );
    });
}

#[test]
fn a_cancelled_select_leaves_its_set_alone() {
    on_one_carrier(|| {
        let (near, _far) = tcp_pair();
        let (fd, none) = (near.as_raw_fd(), std::ptr::null_mut);
        // SAFETY: the set is live, and has room for a descriptor this low.
        let select = move || unsafe {
            let mut set = std::mem::zeroed();
            libc::FD_SET(fd, &mut set);
            let result = libc::select(fd + 1, &mut set, none(), none(), std::ptr::null_mut());
            (result, std::io::Error::last_os_error().raw_os_error(), libc::FD_ISSET(fd, &set))
        };
        assert_eq!(cancelled(select), (-1, Some(ECANCELED), true));
    });
}

#[test]
fn bytes_that_have_moved_are_reported() {
    on_one_carrier(|| {
        let (near, far) = tcp_pair();
        far.send(b"ab").unwrap();
        let (received, sent) =
            cancelled(move || (recv(&near, 3, libc::MSG_WAITALL), near.send(&pattern(16 << 20))));
        assert_eq!(received.unwrap(), b"ab");
        assert_eq!(recv(&far, 16 << 20, libc::MSG_WAITALL).unwrap().len(), sent.unwrap());
    });
}

#[test]
fn other_calls_neither_fail_nor_unwind() {
    on_one_carrier(|| {
        let ((mut reader, mut writer), (sender, receiver)) = (anonymous(), mpsc::channel());
        Kind::Virtual.spawn(move || {
            thread::sleep(4 * MOMENT);
            sender.send(1).unwrap();
            for _ in 0..2 {
                thread::sleep(MOMENT);
                writer.write_all(b"x").unwrap();
            }
        });
        let results = cancelled(move || {
            thread::sleep(2 * MOMENT);
            let (message, read) = (receiver.recv(), reader.read(&mut [0]).ok());
            (message, read, poll([(reader.as_raw_fd(), libc::POLLIN)], -1).is_ok())
        });
        assert_eq!(results, (Ok(1), Some(1), true));
    });
}

/// What a scope makes of `body`, given that its deadline passes once `body` has begun.
fn overdue<T>(body: impl FnOnce() -> io::Result<T>) -> Result<T, io::ErrorKind> {
    let outcome = ScopeBuilder::new().timeout(MOMENT).all_succeed(|_| {
        thread::sleep(2 * MOMENT);
        body()
    });
    outcome.map_err(|error| error.kind())
}

/// With a `pre_exec`, std forks, and then waits on a socket to hear whether `exec` failed.
fn slow_to_start(program: &str) -> Command {
    let mut command = Command::new(program);
    let dawdle = || {
        thread::sleep(2 * MOMENT);
        Ok(())
    };
    // SAFETY: a sleep is async-signal-safe.
    unsafe { command.pre_exec(dawdle) };
    command
}

#[test]
fn a_child_is_started_or_its_failure_reported() {
    on_one_carrier(|| {
        assert!(cancelled(|| slow_to_start("true").status()).unwrap().success());
        let failure = cancelled(|| slow_to_start("/dev/null/missing").status()).unwrap_err();
        assert_eq!(failure.raw_os_error(), Some(libc::ENOTDIR));
        assert!(overdue(|| slow_to_start("true").status()).unwrap().success());
    });
}

#[test]
fn a_scope_keeps_the_output_of_a_child() {
    on_one_carrier(|| {
        for mut command in [Command::new("sh"), slow_to_start("sh")] {
            let output = overdue(|| command.args(["-c", "sleep 0.1; echo done"]).output());
            assert_eq!(output.unwrap().stdout, b"done\n");
        }
    });
}

#[test]
fn a_scope_fails_if_a_call_was_cut_short() {
    on_one_carrier(|| {
        let (near, _far) = tcp_pair();
        let (packets, _far) = Socket::pair(Domain::UNIX, Type::SEQPACKET, None).unwrap();
        let calls: [&dyn Fn() -> Option<i32>; 3] =
            [&|| recv(&near, 8, 0).err(), &|| recv(&packets, 100, 0).err(), &|| {
                poll([(near.as_raw_fd(), libc::POLLIN)], -1).err()
            }];
        for call in calls {
            let mut errno = None;
            let outcome = overdue(|| {
                errno = call();
                Ok(())
            });
            assert_eq!((outcome, errno), (Err(io::ErrorKind::TimedOut), Some(ECANCELED)));
        }
    });
}
