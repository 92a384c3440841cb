//! One room for all sleepers, each of whom checks its word under the room's lock.

use std::cell::Cell;
use std::ptr;

use loom::sync::atomic::{AtomicU32, Ordering::Relaxed};
use loom::sync::{Condvar, Mutex};

loom::lazy_static! {
    /// The lock holds the addresses on which threads sleep.
    static ref ROOM: (Mutex<Vec<usize>>, Condvar) = Default::default();
}

thread_local! {
    /// Whether the next sleep ends by itself, as after a timeout or a signal.
    pub(crate) static ENDS_EARLY: Cell<bool> = const { Cell::new(false) };
}

/// Called before any thread starts, so that making the room orders nothing between them.
pub(crate) fn prepare() {
    let _ = &*ROOM;
}

pub(crate) fn wait(word: &AtomicU32, expected: u32, _: Option<std::time::Duration>) {
    let mut inside = ROOM.0.lock().unwrap();
    if word.load(Relaxed) == expected && !ENDS_EARLY.take() {
        inside.push(ptr::from_ref(word).addr());
        drop(ROOM.1.wait(inside));
    }
}

pub(crate) fn wake_one(word: *const AtomicU32) {
    wake(word, 1);
}

pub(crate) fn wake(word: *const AtomicU32, _count: i32) {
    let mut inside = ROOM.0.lock().unwrap();
    if inside.contains(&word.addr()) {
        inside.clear();
        ROOM.1.notify_all();
    }
}

pub(crate) fn sleep(_: std::time::Duration) {}
