//! Closing, duplicating and reusing descriptors.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::thread;

use intercept_tests::{Kind, MOMENT, let_others_park, on_both_kinds, on_one_carrier, pattern};

use crate::pipes::anonymous;
use crate::sockets::{recv, tcp_pair, unix_pair};

/// Opens a descriptor from which `pattern(3)` can be read, soon.
const SOURCES: [fn(Kind) -> OwnedFd; 3] = [
    |_| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&pattern(3)).and_then(|()| file.rewind()).unwrap();
        file.into()
    },
    |kind| {
        let (reader, mut writer) = anonymous();
        kind.soon(move || writer.write_all(&pattern(3)).unwrap());
        reader.into()
    },
    |kind| {
        let (near, far) = unix_pair();
        kind.soon(move || far.send(&pattern(3)).unwrap());
        near.into()
    },
];

const NUMBER: RawFd = 500;

fn read_from_number() {
    let mut bytes = [0_u8; 9];
    assert_eq!(unsafe { libc::read(NUMBER, bytes.as_mut_ptr().cast(), bytes.len()) }, 3);
    assert_eq!(bytes[..3], pattern(3));
}

fn with_every_succession(kind: Kind, replace: fn(RawFd)) {
    for index in [0, 0, 1, 1, 2, 2, 0, 2, 1, 0] {
        replace(SOURCES[index](kind).as_raw_fd());
        read_from_number();
    }
}

#[test]
fn a_number_can_name_any_kind_after_any_other() {
    on_both_kinds(|kind| {
        with_every_succession(kind, |fd| assert_eq!(unsafe { libc::dup2(fd, NUMBER) }, NUMBER));
        with_every_succession(kind, |fd| unsafe {
            libc::close(NUMBER);
            assert_eq!(libc::fcntl(fd, libc::F_DUPFD, NUMBER), NUMBER);
        });
    });
}

#[test]
fn a_close_that_is_not_seen_misleads_for_a_tick_at_most() {
    on_both_kinds(|kind| {
        with_every_succession(kind, |fd| {
            assert_eq!(unsafe { libc::syscall(libc::SYS_dup3, fd, NUMBER, 0) }, NUMBER.into());
            thread::sleep(MOMENT / 2);
        });
    });
}

#[test]
fn a_duplicate_keeps_waiting_after_the_original_is_closed() {
    on_both_kinds(|kind| {
        let (near, far) = tcp_pair();
        near.set_read_timeout(Some(MOMENT)).unwrap();
        assert_eq!(recv(&near, 1, 0), Err(libc::EAGAIN));
        near.set_read_timeout(None).unwrap();
        let clone = near.try_clone().unwrap();
        drop(near);
        kind.soon(move || far.send(b"x").unwrap());
        assert_eq!(recv(&clone, 1, 0).unwrap(), b"x");
    });
}

#[test]
fn a_call_keeps_its_socket_when_the_number_is_closed_and_reused() {
    on_one_carrier(|| {
        let ((old, old_far), (new, new_far)) = (unix_pair(), unix_pair());
        let (before, number) = (test_support::open_descriptors(), old.into_raw_fd());
        let reader = Kind::Virtual.spawn(move || recv(&number, 9, 0));
        let_others_park();
        assert_eq!(unsafe { libc::dup2(new.as_raw_fd(), number) }, number);
        new_far.send(b"new").unwrap();
        thread::sleep(MOMENT);
        old_far.send(b"old").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), b"old");
        assert_eq!(recv(&number, 9, 0).unwrap(), b"new");
        // The monitor opens a file now and then.
        while test_support::open_descriptors() > before {
            thread::sleep(MOMENT);
        }
        assert!(old_far.send(b"x").is_err(), "the old socket is still open");
    });
}

#[test]
fn a_shutdown_is_seen_even_if_a_close_follows_at_once() {
    on_one_carrier(|| {
        let (near, _far) = tcp_pair();
        let number = near.as_raw_fd();
        let reader = Kind::Virtual.spawn(move || recv(&number, 9, 0));
        let_others_park();
        near.shutdown(std::net::Shutdown::Both).unwrap();
        drop(near);
        assert_eq!(reader.join().unwrap(), Ok(vec![]));
    });
}

#[test]
fn vstds_sockets_and_foreign_calls_share_a_descriptor() {
    on_one_carrier(|| {
        let (mut ours, mut far) = vstd::os::unix::net::UnixStream::pair().unwrap();
        Kind::Virtual.spawn(move || {
            for byte in pattern(4) {
                thread::sleep(MOMENT);
                far.write_all(&[byte]).unwrap();
            }
        });
        let mut bytes = [0; 4];
        let mut foreign =
            std::mem::ManuallyDrop::new(unsafe { File::from_raw_fd(ours.as_raw_fd()) });
        for pair in bytes.chunks_mut(2) {
            ours.read_exact(&mut pair[..1]).unwrap();
            foreign.read_exact(&mut pair[1..]).unwrap();
        }
        assert_eq!(bytes[..], pattern(4));
    });
}
