use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::thread;

use intercept_tests::{Kind, on_both_kinds, on_one_carrier, pattern};

fn set_flags(file: &File, flags: i32) {
    assert_eq!(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, flags) }, 0);
}

pub fn anonymous() -> (File, File) {
    let (reader, writer) = io::pipe().unwrap();
    (OwnedFd::from(reader).into(), OwnedFd::from(writer).into())
}

/// A named pipe too, since those refuse `RWF_NOWAIT`.
fn pipes() -> [(File, File); 2] {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    assert_eq!(
        unsafe { libc::mkfifo(CString::new(path.to_str().unwrap()).unwrap().as_ptr(), 0o600) },
        0
    );
    let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap();
    set_flags(&reader, 0);
    assert_eq!((&reader).read(&mut [0]).unwrap(), 0, "there is no writer yet");
    [anonymous(), (reader, File::options().write(true).open(&path).unwrap())]
}

fn read_all(mut reader: File) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn one_write_sends_everything_and_changes_no_flag() {
    on_both_kinds(|kind| {
        for (reader, mut writer) in pipes() {
            let clone = writer.try_clone().unwrap();
            let reader = kind.soon(move || {
                assert_eq!(
                    unsafe { libc::fcntl(clone.as_raw_fd(), libc::F_GETFL) } & libc::O_NONBLOCK,
                    0
                );
                drop(clone);
                read_all(reader)
            });
            assert_eq!(writer.write(&pattern(1 << 20)).unwrap(), 1 << 20);
            thread::sleep(intercept_tests::MOMENT);
            drop(writer);
            assert!(reader.join().unwrap() == pattern(1 << 20));
        }
    });
}

#[test]
fn small_writes_stay_whole() {
    const SIZE: usize = libc::PIPE_BUF - 7;
    on_both_kinds(|kind| {
        for (reader, writer) in pipes() {
            for byte in 0..10 {
                let mut writer = writer.try_clone().unwrap();
                kind.spawn(move || {
                    (0..50).for_each(|_| assert_eq!(writer.write(&[byte; SIZE]).unwrap(), SIZE))
                });
            }
            drop(writer);
            let bytes = read_all(reader);
            assert_eq!(bytes.len(), 500 * SIZE);
            assert!(bytes.chunks(SIZE).all(|record| record == [record[0]; SIZE]));
        }
    });
}

#[test]
fn a_pipe_fills_to_its_last_byte() {
    on_both_kinds(|_| {
        for (mut reader, mut writer) in pipes() {
            set_flags(&reader, libc::O_NONBLOCK);
            assert_eq!(reader.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
            let room = unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_GETPIPE_SZ) };
            (0..room / 64).for_each(|_| writer.write_all(&[0; 64]).unwrap());
            set_flags(&writer, libc::O_NONBLOCK);
            assert_eq!(writer.write(&[0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        }
    });
}

#[test]
fn a_reader_that_leaves_cuts_a_write_short() {
    on_both_kinds(|kind| {
        for (mut reader, mut writer) in pipes() {
            kind.soon(move || reader.read_exact(&mut [0]).unwrap());
            assert!((1..1 << 20).contains(&writer.write(&pattern(1 << 20)).unwrap()));
            assert_eq!(writer.write(b"x").unwrap_err().kind(), io::ErrorKind::BrokenPipe);
        }
    });
}

#[test]
fn printing_to_a_full_pipe_unmounts_under_the_lock() {
    on_one_carrier(|| {
        let ((reader, writer), saved) = (anonymous(), unsafe { libc::dup(1) });
        unsafe { libc::dup2(writer.as_raw_fd(), 1) };
        drop(writer);
        let reader = Kind::Virtual.soon(move || read_all(reader));
        let printers = ["a", "b", "c"]
            .map(|letter| Kind::Virtual.spawn(|| println!("{}", letter.repeat(100_000))));
        printers.into_iter().for_each(|printer| printer.join().unwrap());
        unsafe { libc::dup2(saved, 1) };
        let text = String::from_utf8(reader.join().unwrap()).unwrap();
        assert_eq!(text.lines().filter(|line| *line == line[..1].repeat(100_000)).count(), 3);
    });
}

#[test]
fn reading_an_eventfd_unmounts() {
    on_both_kinds(|kind| {
        let mut event = unsafe { File::from_raw_fd(libc::eventfd(0, 0)) };
        let (mut clone, mut count) = (event.try_clone().unwrap(), [0; 8]);
        kind.soon(move || clone.write_all(&5_u64.to_ne_bytes()).unwrap());
        event.read_exact(&mut count).unwrap();
        assert_eq!(u64::from_ne_bytes(count), 5);
    });
}
