//! Remembers what kind of descriptor each number named when it was last read or written.
//!
//! Asking the kernel each time would double the cost of reading a file. A wrong hint never gives a
//! wrong result. "Socket" corrects itself, since the attempt fails with `ENOTSOCK`. "Other" makes
//! the plain call, which at worst holds a carrier: it is dropped when the number is closed or reused
//! through libc, and lapses with the kernel's next tick anyway.
//!
//! An epoll instance is never read or written, so its slot counts its files instead. That too only
//! chooses between two correct ways to wait.

use std::ffi::c_int;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Each is a descriptor in the upper half, and in the lower [`SOCKET`], a [`tick`], or a number of
/// [`ONE_FILE`]s.
static HINTS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; _];

const SOCKET: u32 = 2;
const ONE_FILE: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hint {
    Socket,
    /// A file or a device, whose calls are left to the original.
    Other,
}

fn slot(fd: c_int) -> &'static AtomicU64 {
    &HINTS[fd as usize % HINTS.len()]
}

#[inline]
fn encode(fd: c_int, hint: Hint) -> u64 {
    (fd as u64) << 32 | u64::from(if hint == Hint::Socket { SOCKET } else { tick() })
}

/// An odd number that changes every few milliseconds, and takes a few nanoseconds to read.
fn tick() -> u32 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    (time.tv_sec << 11 | time.tv_nsec >> 19) as u32 | 1
}

#[inline]
pub(super) fn recall(fd: c_int) -> Option<Hint> {
    let known = slot(fd).load(Relaxed);
    [Hint::Socket, Hint::Other].into_iter().find(|&hint| known == encode(fd, hint))
}

pub(super) fn remember(fd: c_int, hint: Hint) {
    slot(fd).store(encode(fd, hint), Relaxed);
}

#[inline]
pub(super) fn forget(fd: c_int) {
    if slot(fd).load(Relaxed) != 0 {
        slot(fd).store(0, Relaxed);
    }
}

fn files_in(epoll: c_int, known: u64) -> u32 {
    let is_count = known >> 32 == epoll as u64 && (known as u32).is_multiple_of(ONE_FILE);
    if is_count { known as u32 / ONE_FILE } else { 0 }
}

/// About how many files `epoll` watches. One that was closed without being removed still counts.
pub(super) fn files_watched_by(epoll: c_int) -> u32 {
    files_in(epoll, slot(epoll).load(Relaxed))
}

pub(super) fn count_files(epoll: c_int, change: i32) {
    slot(epoll).update(Relaxed, Relaxed, |known| {
        let count = files_in(epoll, known).saturating_add_signed(change).min(u32::MAX / ONE_FILE);
        (epoll as u64) << 32 | u64::from(count * ONE_FILE)
    });
}
