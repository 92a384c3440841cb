//! A census never follows a pointer to a thread that has been freed.

use loom::cell::Cell;
use loom::sync::Arc;
use loom::thread;

use super::reprieve::Reprieve;
use crate::model;
use crate::runtime::atomic::AtomicBool;
use crate::runtime::atomic::Ordering::{Acquire, Relaxed};

struct World {
    reprieve: Reprieve<()>,
    is_listed: AtomicBool,
    /// The thread's record. Loom reports any access to it that races.
    times_freed: Cell<usize>,
}

// SAFETY: that the cell is never raced on is what the model checks.
unsafe impl Sync for World {}

impl World {
    fn free(&self) {
        self.times_freed.set(self.times_freed.get() + 1);
    }

    fn take_census(&self) {
        self.reprieve.grant();
        if self.is_listed.load(Acquire) {
            assert_eq!(self.times_freed.get(), 0);
        }
        self.reprieve.revoke().into_iter().for_each(|()| self.free());
    }
}

#[test]
fn a_thread_is_freed_once_and_never_under_a_census() {
    model(|| {
        let world = Arc::new(World {
            reprieve: Reprieve::new(),
            is_listed: AtomicBool::new(true),
            times_freed: Cell::new(0),
        });
        let censuses =
            [world.clone(), world.clone()].map(|world| thread::spawn(move || world.take_census()));
        world.is_listed.store(false, Relaxed);
        world.reprieve.retire((), |()| world.free());
        censuses.into_iter().for_each(|census| census.join().unwrap());
        assert_eq!(world.times_freed.get(), 1);
    });
}
