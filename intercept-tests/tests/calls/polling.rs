use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::{mem, ptr};

use intercept_tests::{MOMENT, after_waiting, on_both_kinds, outcome};
use libc::{POLLHUP, POLLIN, POLLNVAL, POLLOUT};

use crate::pipes::anonymous;
use crate::sockets::tcp_pair;

const BRIEFLY: i32 = MOMENT.as_millis() as i32;

pub fn poll<const N: usize>(asked: [(RawFd, i16); N], millis: i32) -> Result<[i16; N], i32> {
    let mut entries = asked.map(|(fd, events)| libc::pollfd { fd, events, revents: -1 });
    let count = outcome(unsafe { libc::poll(entries.as_mut_ptr(), N as _, millis) })?;
    assert_eq!(count, entries.iter().filter(|entry| entry.revents != 0).count());
    Ok(entries.map(|entry| entry.revents))
}

#[test]
fn poll_reports_what_the_kernel_does() {
    on_both_kinds(|kind| {
        let ((near, far), (reader, writer), file) =
            (tcp_pair(), anonymous(), tempfile::tempfile().unwrap());
        let (socket, pipe, file) = (near.as_raw_fd(), reader.as_raw_fd(), file.as_raw_fd());
        let asked = [(socket, POLLIN), (-1, POLLIN), (pipe, 0), (socket, POLLIN)];
        assert_eq!(after_waiting(|| poll(asked, BRIEFLY)), Ok([0; 4]));
        assert_eq!(poll([(socket, POLLIN | POLLOUT), (9999, 0)], -1), Ok([POLLOUT, POLLNVAL]));
        let sender = kind.soon(move || (far.send(b"x").unwrap(), far));
        assert_eq!(poll(asked, -1), Ok([POLLIN, 0, 0, POLLIN]));
        let _far = sender.join().unwrap();
        kind.soon(|| drop(writer));
        assert_eq!(poll([(file, 0), (pipe, 0)], -1), Ok([0, POLLHUP]));
    });
}

#[test]
fn select_updates_its_sets_and_its_timeout() {
    on_both_kinds(|kind| unsafe {
        let ((quiet, _open), (busy, mut writer)) = (anonymous(), anonymous());
        let fds = [quiet.as_raw_fd(), busy.as_raw_fd()];
        let select = |time: &mut libc::timeval| {
            let mut set = mem::zeroed();
            fds.iter().for_each(|&fd| libc::FD_SET(fd, &mut set));
            let count = libc::select(
                fds[0].max(fds[1]) + 1,
                &mut set,
                ptr::null_mut(),
                ptr::null_mut(),
                time,
            );
            (count, fds.map(|fd| libc::FD_ISSET(fd, &set)))
        };
        let mut time = libc::timeval { tv_sec: 0, tv_usec: MOMENT.as_micros() as _ };
        assert_eq!(after_waiting(|| select(&mut time)), (0, [false; 2]));
        assert_eq!((time.tv_sec, time.tv_usec), (0, 0));
        kind.soon(move || writer.write_all(b"x").unwrap());
        time.tv_sec = 1000;
        assert_eq!(select(&mut time), (1, [false, true]));
        assert!((800..1000).contains(&time.tv_sec));
    });
}

#[test]
fn epoll_wait_keeps_edges_and_levels() {
    on_both_kinds(|kind| unsafe {
        for trigger in [0, libc::EPOLLET] {
            let (epoll, (reader, writer)) = (libc::epoll_create1(0), anonymous());
            let mut event = libc::epoll_event { events: (libc::EPOLLIN | trigger) as u32, u64: 42 };
            libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, reader.as_raw_fd(), &mut event);
            event.u64 = 0;
            let mut wait =
                |room, millis| outcome(libc::epoll_wait(epoll, &mut event, room, millis));
            assert_eq!(wait(0, -1), Err(libc::EINVAL));
            assert_eq!(after_waiting(|| wait(1, BRIEFLY)), Ok(0));
            let mut clone = writer.try_clone().unwrap();
            kind.soon(move || clone.write_all(b"x").unwrap());
            assert_eq!(wait(1, -1), Ok(1));
            assert_eq!(wait(1, BRIEFLY), Ok(usize::from(trigger == 0)));
            assert_eq!({ event.u64 }, 42);
        }
    });
}
