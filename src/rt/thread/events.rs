//! Where the runtime reports what happens. While nobody listens, a report costs one load.

use std::io;
use std::panic::Location;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::record::{self, Record};
use crate::rt::task::pin::pinned;

#[derive(Clone, Copy)]
pub(crate) enum Notice<'a> {
    /// Sent by the thread itself, before its closure runs.
    Started(&'a Record),
    /// Sent by the thread itself, before anyone can join it.
    Ended(&'a Record),
    /// A spawn from this place failed.
    NoThread(&'static Location<'static>, &'a io::Error),
    /// Runnable threads wait, because a carrier could not be started.
    #[cfg_attr(not(virtual_threads), expect(dead_code))]
    NoCarrier(&'a io::Error),
}

pub(crate) const STARTS: u8 = 1;
pub(crate) const ENDS: u8 = 2;
pub(crate) const FAILURES: u8 = 4;

static WANTED: AtomicU8 = AtomicU8::new(0);
static LISTENER: OnceLock<fn(Notice<'_>)> = OnceLock::new();

/// Sends the `wanted` kinds of notice to `listener`, which is the same at every call. It runs
/// pinned, on whichever thread has something to report.
pub(crate) fn listen(wanted: u8, listener: fn(Notice<'_>)) {
    LISTENER.get_or_init(|| listener);
    WANTED.store(wanted, Relaxed);
}

#[inline]
pub(crate) fn thread_started() {
    if WANTED.load(Relaxed) & STARTS != 0 {
        send_about_caller(|record| Notice::Started(record));
    }
}

#[inline]
pub(crate) fn thread_ended() {
    if WANTED.load(Relaxed) & ENDS != 0 {
        send_about_caller(|record| Notice::Ended(record));
    }
}

#[cold]
#[inline(never)]
fn send_about_caller(notice: fn(&Record) -> Notice<'_>) {
    record::with_current(|record| send(notice(record)));
}

#[cold]
#[inline(never)]
pub(crate) fn failed(notice: Notice<'_>) {
    if WANTED.load(Relaxed) & FAILURES != 0 {
        send(notice);
    }
}

fn send(notice: Notice<'_>) {
    if let Some(listener) = LISTENER.get() {
        pinned(|| listener(notice));
    }
}
