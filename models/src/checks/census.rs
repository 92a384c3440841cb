//! A census never follows a pointer to a thread that has been freed, or reads a running one.

#[path = "../../../src/rt/sched/deferred_free.rs"]
mod deferred_free;
#[path = "../../../src/rt/task/hold.rs"]
pub(super) mod hold;

use loom::cell::Cell;
use loom::sync::Arc;
use loom::thread;

use crate::model;
use crate::rt::task::parker::{Parker, Resume};
use crate::sys::atomic::AtomicBool;
use crate::sys::atomic::Ordering::{Acquire, Relaxed};
use deferred_free::DeferredFree;
use hold::{Hold, Inspectors};

struct World {
    deferred: DeferredFree<()>,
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
        self.deferred.grant();
        if self.is_listed.load(Acquire) {
            assert_eq!(self.times_freed.get(), 0);
        }
        self.deferred.revoke().into_iter().for_each(|()| self.free());
    }
}

#[test]
fn a_thread_is_freed_once_and_never_under_a_census() {
    model(|| {
        let world = Arc::new(World {
            deferred: DeferredFree::new(),
            is_listed: AtomicBool::new(true),
            times_freed: Cell::new(0),
        });
        let censuses =
            [world.clone(), world.clone()].map(|world| thread::spawn(move || world.take_census()));
        world.is_listed.store(false, Relaxed);
        world.deferred.retire((), |()| world.free());
        censuses.into_iter().for_each(|census| census.join().unwrap());
        assert_eq!(world.times_freed.get(), 1);
    });
}

struct Sleeper {
    inspectors: Inspectors,
    parker: Parker,
    hold: Hold,
    /// The thread's stack. Loom reports any access to it that races.
    times_run: Cell<usize>,
}

// SAFETY: that the cell is never raced on is what the model checks.
unsafe impl Sync for Sleeper {}

impl Sleeper {
    fn run(&self) {
        self.times_run.set(self.times_run.get() + 1);
    }

    fn inspect(&self) {
        self.inspectors.enter();
        if self.hold.take() {
            if self.parker.is_unmounted() {
                assert_eq!(self.times_run.get(), 0);
            }
            if self.hold.release() {
                self.run();
            }
        }
        self.inspectors.leave();
    }
}

#[test]
fn a_woken_thread_runs_once_and_never_under_an_inspector() {
    model(|| {
        let sleeper = Arc::new(Sleeper {
            inspectors: Inspectors::new(),
            parker: Parker::new(true),
            hold: Hold::default(),
            times_run: Cell::new(0),
        });
        let inspectors =
            [sleeper.clone(), sleeper.clone()].map(|it| thread::spawn(move || it.inspect()));
        sleeper.times_run.set(0);
        assert!(sleeper.parker.commit(sleeper.parker.observe(false)));
        // SAFETY: the `Arc` keeps the parker alive.
        assert_eq!(unsafe { Parker::fire(&sleeper.parker) }, Resume::Virtual);
        if !sleeper.inspectors.take_over(&sleeper.hold) {
            sleeper.run();
        }
        inspectors.into_iter().for_each(|inspector| inspector.join().unwrap());
        assert_eq!(sleeper.times_run.get(), 1);
    });
}
