//! The kernel limits how deeply epolls nest, and how many nested ones watch one file. A wait must
//! use up none of that.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::{fs, mem, ptr, thread};

use intercept_tests::{Kind, MOMENT, let_others_park, on_both_kinds, on_one_carrier, outcome};
use vstd::runtime::diagnostics::State;

use crate::pipes::anonymous;
use crate::polling::poll;

/// A file may be in 500 epolls that are themselves in one.
const TOO_MANY: usize = 520;
const DEEPEST: usize = 5;

fn new_epoll() -> OwnedFd {
    unsafe { OwnedFd::from_raw_fd(outcome(libc::epoll_create1(0)).unwrap() as _) }
}

fn add(epoll: &OwnedFd, file: &impl AsRawFd) -> Result<usize, i32> {
    let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 };
    let (epoll, file) = (epoll.as_raw_fd(), file.as_raw_fd());
    outcome(unsafe { libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, file, &mut event) })
}

/// Each waits for an epoll for so many milliseconds, and returns whether it is ready.
const WAITS: [fn(RawFd, i32) -> bool; 3] = [
    |epoll, millis| unsafe {
        outcome(libc::epoll_wait(epoll, &mut mem::zeroed(), 1, millis)).unwrap() == 1
    },
    |epoll, millis| poll([(epoll, libc::POLLIN)], millis).unwrap() == [libc::POLLIN],
    |epoll, millis| unsafe {
        let (mut set, none) = (mem::zeroed(), ptr::null_mut());
        let mut time = libc::timeval { tv_sec: 0, tv_usec: i64::from(millis) * 1000 };
        libc::FD_SET(epoll, &mut set);
        outcome(libc::select(epoll + 1, &mut set, none, none, &mut time)).unwrap() == 1
    },
];

const FOR_LONG: i32 = 60_000;

/// How many files all the process's epolls watch.
fn watches() -> usize {
    let entries = fs::read_dir("/proc/self/fdinfo").unwrap();
    let texts = entries.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok());
    texts.map(|text| text.matches("tfd:").count()).sum()
}

#[test]
fn a_wait_leaves_no_trace() {
    on_one_carrier(|| {
        for wait in WAITS {
            // The epoll is likely to get the number of this pipe, which the reactor knows.
            let (reader, _writer) = anonymous();
            assert_eq!(poll([(reader.as_raw_fd(), libc::POLLIN)], 1), Ok([0]));
            drop(reader);
            let (epoll, before) = (new_epoll(), watches());
            for _ in 0..2 {
                assert!(!wait(epoll.as_raw_fd(), 5));
                assert_eq!(watches(), before);
            }
        }
    });
}

#[test]
fn nor_does_one_whose_epoll_is_closed_meanwhile() {
    on_one_carrier(|| {
        let (epoll, (reader, mut writer)) = (new_epoll(), anonymous());
        add(&epoll, &reader).unwrap();
        let (number, _clone) = (epoll.as_raw_fd(), epoll.try_clone().unwrap());
        // The pipe shows once for each descriptor of the epoll.
        let after_closing = watches() - 1;
        let waiter = Kind::Virtual.spawn(move || WAITS[0](number, FOR_LONG));
        let_others_park();
        drop(epoll);
        writer.write_all(b"x").unwrap();
        assert!(waiter.join().unwrap());
        assert_eq!(watches(), after_closing);
    });
}

#[test]
fn many_epolls_come_to_watch_one_file_while_they_are_waited_on() {
    on_one_carrier(|| {
        for wait in WAITS {
            let (reader, mut writer) = anonymous();
            let epolls = Vec::from_iter((0..TOO_MANY).map(|_| new_epoll()));
            let numbers = epolls.iter().map(AsRawFd::as_raw_fd);
            let waiters =
                Vec::from_iter(numbers.map(|fd| Kind::Virtual.spawn(move || wait(fd, FOR_LONG))));
            let_others_park();
            epolls.iter().for_each(|epoll| assert_eq!(add(epoll, &reader), Ok(0)));
            writer.write_all(b"x").unwrap();
            assert!(waiters.into_iter().all(|waiter| waiter.join().unwrap()));
        }
    });
}

#[test]
fn an_epoll_that_is_waited_on_may_head_the_longest_chain() {
    on_both_kinds(|kind| {
        let let_it_wait = || match kind {
            Kind::Platform => thread::sleep(MOMENT),
            Kind::Virtual => let_others_park(),
        };
        for wait in WAITS {
            let (chain, (reader, mut writer)) = ([(); DEEPEST].map(|()| new_epoll()), anonymous());
            let head = chain[0].as_raw_fd();
            let waiter = kind.spawn(move || wait(head, FOR_LONG));
            for link in chain.windows(2) {
                let_it_wait();
                assert_eq!(add(&link[0], &link[1]), Ok(0));
            }
            let_it_wait();
            assert_eq!(add(&chain[DEEPEST - 1], &reader), Ok(0));
            assert_eq!(add(&chain[1], &chain[0]), Err(libc::ELOOP));
            assert_eq!(add(&chain[0], &chain[0]), Err(libc::EINVAL));
            writer.write_all(b"x").unwrap();
            assert!(waiter.join().unwrap());
        }
    });
}

#[test]
fn only_a_small_epoll_is_nested() {
    test_support::isolated(&[("VSTD_THREADS", "virtual")], || {
        let (epoll, pipes) = (new_epoll(), [(); 100].map(|()| anonymous()));
        pipes.iter().for_each(|pipe| assert_eq!(add(&epoll, &pipe.0), Ok(0)));
        let (fd, (reader, writer)) = (epoll.as_raw_fd(), &pipes[0]);
        let state_while_waiting = || {
            let waiter = Kind::Virtual.spawn(move || WAITS[0](fd, FOR_LONG));
            let is_parked = || {
                let threads = vstd::runtime::dump().threads;
                threads.iter().any(|thread| thread.state == State::Parked)
            };
            // The runtime's own waits on an epoll are on another descriptor.
            let is_in_kernel = || {
                fs::read_dir("/proc/self/task").unwrap().any(|task| {
                    let call = fs::read_to_string(task.unwrap().path().join("syscall"));
                    let call = call.unwrap_or_default();
                    let words = Vec::from_iter(call.split(' '));
                    words.get(1) == Some(&&*format!("{fd:#x}"))
                        && words.get(4) == Some(&&*format!("{FOR_LONG:#x}"))
                })
            };
            let mut state = None;
            test_support::eventually("it waits", || {
                state = is_in_kernel().then_some("in the kernel");
                state = state.or_else(|| is_parked().then_some("parked"));
                state.is_some()
            });
            (&*writer).write_all(b"x").unwrap();
            assert!(waiter.join().unwrap());
            (&*reader).read_exact(&mut [0]).unwrap();
            state
        };
        assert_eq!(state_while_waiting(), Some("in the kernel"));
        for (reader, _) in &pipes[1..] {
            let (remove, file) = (libc::EPOLL_CTL_DEL, reader.as_raw_fd());
            assert_eq!(unsafe { libc::epoll_ctl(fd, remove, file, ptr::null_mut()) }, 0);
        }
        assert_eq!(state_while_waiting(), Some("parked"));
    });
}
