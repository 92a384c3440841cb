//! A thread that another wants is given one more turn, and keeps the carrier that it is seen on.

use loom::sync::Arc;
use loom::thread;

use super::census::hold::{Hold, Inspectors};
use crate::model;
use crate::rt::task::binding::{Binding, Stage};
use crate::rt::task::parker::{Parker, Resume};
use crate::sys::atomic::AtomicBool;
use crate::sys::atomic::Ordering::{Acquire, Release};
use crate::sys::membarrier;

#[test]
fn a_carrier_that_is_seen_to_run_a_wanted_thread_is_kept() {
    model(|| {
        let world = Arc::new((Binding::default(), AtomicBool::new(true)));
        let theirs = world.clone();
        let carrier = thread::spawn(move || {
            let (binding, is_running) = &*theirs;
            is_running.store(false, Release);
            membarrier::light();
            binding.needs_care()
        });
        world.0.begin(Stage::Wanted, 0);
        membarrier::heavy();
        let was_seen = world.1.load(Acquire);
        assert!(carrier.join().unwrap() || !was_seen);
    });
}

#[test]
fn a_thread_that_is_evicted_as_it_is_woken_is_queued_once() {
    model(|| {
        let world = Arc::new((Inspectors::new(), Parker::new(true), Hold::default()));
        let (inspectors, parker, hold) = &*world;
        assert!(parker.commit(parker.observe(false)));
        let theirs = world.clone();
        let evictor = thread::spawn(move || {
            let (inspectors, parker, hold) = &*theirs;
            inspectors.enter();
            let queues = hold.take() && hold.end_by_eviction(|| parker.evict());
            inspectors.leave();
            queues
        });
        // SAFETY: the `Arc` keeps the parker alive.
        let verdict = unsafe { Parker::fire(parker) };
        let queues =
            verdict == Resume::Virtual && !inspectors.take_over(hold) && !hold.take_eviction();
        assert_ne!(queues, evictor.join().unwrap());
        // What a bound thread waits for, if it finds that the waker has undone the eviction.
        assert!(!parker.make_platform() || !hold.is_evicted());
    });
}
