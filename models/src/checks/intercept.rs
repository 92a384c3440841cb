//! No intercepted wake is lost.

#[path = "../../../src/intercept/locks/event_count.rs"]
mod event_count;
#[path = "../../../src/rt/wait/queue/owed_addresses.rs"]
mod owed_addresses;
#[path = "../../../src/intercept/waiter_count.rs"]
mod waiter_count;

use loom::sync::Arc;
use loom::thread;

use crate::model;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicBool, AtomicUsize};
use owed_addresses::OwedAddresses;
use waiter_count::WaiterCount;

#[test]
fn a_waiter_sees_the_new_word_or_is_seen() {
    model(|| {
        let shared = Arc::new((WaiterCount::new(), AtomicBool::new(false)));
        let theirs = shared.clone();
        let waker = thread::spawn(move || {
            theirs.1.store(true, Relaxed);
            theirs.0.may_have_waiters()
        });
        shared.0.counting(|| {
            let saw_change = shared.1.load(Relaxed);
            let was_seen = waker.join().unwrap();
            assert!(saw_change || was_seen);
        });
    });
}

#[test]
fn a_thread_in_a_line_sees_the_unlock_or_is_told() {
    model(|| {
        let shared = Arc::new((event_count::EventCount::new(), AtomicBool::new(false)));
        let theirs = shared.clone();
        let holder = thread::spawn(move || {
            theirs.1.store(true, Release);
            crate::sys::atomic::fence(crate::sys::atomic::Ordering::SeqCst);
            theirs.0.announce()
        });
        let watch = shared.0.watch();
        let (seen, is_free) = (watch.changes(), shared.1.load(Acquire));
        let is_announced = holder.join().unwrap();
        assert!(is_free || is_announced && watch.changes() != seen);
    });
}

loom::lazy_static! {
    static ref OWED: OwedAddresses<2> = OwedAddresses::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    static ref LOCKED: AtomicBool = AtomicBool::new(false);
    static ref WOKEN: AtomicUsize = AtomicUsize::new(0);
}

/// The locked queue of an address. All addresses share one lock.
struct Queue(usize);

fn try_lock(address: usize) -> Option<Queue> {
    LOCKED.compare_exchange(false, true, Acquire, Relaxed).is_ok().then(|| Queue(address))
}

fn settle() {
    OWED.settle(try_lock, |queue| _ = WOKEN.fetch_or(queue.0, Relaxed));
}

impl Drop for Queue {
    fn drop(&mut self) {
        // An exchange, as in std's mutex.
        LOCKED.swap(false, Release);
        settle();
    }
}

#[test]
fn an_owed_wake_is_made_by_its_caller_or_by_the_holder() {
    model(|| {
        let held = try_lock(0).unwrap();
        let _ = (&*OWED, &*WOKEN);
        let callers = [1, 2].map(|address| {
            thread::spawn(move || {
                OWED.add(address);
                settle();
            })
        });
        drop(held);
        callers.into_iter().for_each(|caller| caller.join().unwrap());
        assert_eq!(WOKEN.load(Relaxed), 1 | 2);
    });
}
