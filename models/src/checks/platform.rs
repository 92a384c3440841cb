//! A platform thread that sleeps in the kernel is resumed by a fire, and by a nudge.

#[path = "../../../src/rt/wait/blocker.rs"]
mod blocker;

use std::num::NonZero;
use std::ptr::NonNull;
use std::rc::Rc;

use loom::sync::atomic::Ordering::Relaxed;
use loom::thread;

use super::parties::Tally;
use crate::model;
use crate::rt::resume::nudge;
use crate::rt::task::current;
use crate::rt::task::header::{Methods, Task, TaskRef};
use crate::rt::task::parker::Parker;
use crate::rt::wait::cancel::{self, IS_CANCELLED};
use crate::rt::{Reason, Wait, Wake, Waker};
use crate::sys::futex;
use blocker::Blocker;

/// Checks `scenario` with sleeps that only a wake ends, and with a first that ends by itself.
fn with_and_without_an_early_end(scenario: fn()) {
    for ends_early in [false, true] {
        model(move || {
            futex::prepare();
            futex::ENDS_EARLY.set(ends_early);
            IS_CANCELLED.store(false, Relaxed);
            scenario();
        });
    }
    futex::ENDS_EARLY.set(false);
}

/// The loop of `Wait::block`, which in this package is bound to the blocker of virtual threads.
/// A wait that gives up leaves its waker out.
fn block(wait: Wait, spare: &Parker, publish: impl FnOnce(Waker)) -> Wake {
    let mut blocker = Blocker::for_wait(&wait, spare);
    let start = blocker.observe();
    // SAFETY: each caller keeps its parker until the waker has fired or been defused.
    publish(unsafe { Waker::new(blocker.parker()) });
    loop {
        let seen = blocker.observe();
        if seen.fired_since(start) {
            return Wake::Woken;
        }
        if let Some(reason) = blocker.reason_to_give_up(&wait) {
            return reason;
        }
        blocker.sleep(seen, &wait);
    }
}

fn await_a_write(spare: &Parker) {
    let written = Rc::new(Tally::new());
    let (theirs, mut firer) = (written.clone(), None);
    let publish = |waker| {
        firer = Some(thread::spawn(move || {
            theirs.add();
            drop(waker);
        }));
    };
    assert_eq!(block(Wait::new(Reason::Park), spare, publish), Wake::Woken);
    assert_eq!(written.get(), 1);
    firer.unwrap().join().unwrap();
}

fn give_the_caller_a_record() -> TaskRef {
    const METHODS: &Methods = &Methods {
        run: |_| {},
        // SAFETY: the task was boxed below.
        free: |task| drop(unsafe { Box::from_raw(task.as_ptr()) }),
    };
    let task =
        NonNull::from(Box::leak(Box::new(Task::new(NonZero::<u64>::MIN, false, 1, METHODS))));
    current::TASK.with(|current| current.set(Some(task)));
    // SAFETY: the task was made with one reference.
    unsafe { TaskRef::from_raw(task) }
}

#[test]
fn a_fire_ends_each_sleep_and_publishes_earlier_writes() {
    with_and_without_an_early_end(|| {
        let spare = Parker::new(false);
        await_a_write(&spare);
        await_a_write(&spare);
    });
}

#[test]
fn a_cancellation_ends_a_sleep_or_is_seen_by_the_next() {
    with_and_without_an_early_end(|| {
        let (task, spare) = (give_the_caller_a_record(), Parker::new(false));
        let theirs = task.clone();
        let canceller = thread::spawn(move || {
            IS_CANCELLED.store(true, Relaxed);
            nudge(&theirs);
        });
        await_a_write(&spare);
        let wait = Wait::new(Reason::Sleep).cancellable();
        assert_eq!(block(wait, &spare, Waker::defuse), Wake::Cancelled);
        canceller.join().unwrap();
    });
}
