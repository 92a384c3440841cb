//! One room for all sleepers, each of whom checks its word under the room's lock.

use loom::sync::atomic::{AtomicU32, Ordering::Relaxed};
use loom::sync::{Condvar, Mutex};

loom::lazy_static! {
    static ref ROOM: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
}

pub(crate) fn wait(word: &AtomicU32, expected: u32, _: Option<std::time::Duration>) {
    let inside = ROOM.0.lock().unwrap();
    if word.load(Relaxed) == expected {
        drop(ROOM.1.wait(inside));
    }
}

pub(crate) fn wake_one(word: *const AtomicU32) {
    wake(word, 1);
}

pub(crate) fn wake(_: *const AtomicU32, _count: i32) {
    drop(ROOM.0.lock());
    ROOM.1.notify_all();
}
