use std::time::Instant;

use loom::sync::Arc;
use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::Relaxed;
use loom::thread;

use crate::model;
use crate::rt::resume::resume;
use crate::rt::task::parker::Parker;
use crate::rt::wait::blocker::Blocker;
use crate::rt::{Event, Lock, Reason, Wait, Wake};

#[test]
fn an_event_wakes_its_waiter_and_publishes_earlier_writes() {
    model(|| {
        let shared = Arc::new((Event::new(), AtomicUsize::new(0)));
        let theirs = shared.clone();
        thread::spawn(move || {
            theirs.1.store(7, Relaxed);
            theirs.0.set();
        });
        assert_eq!(shared.0.wait(Wait::new(Reason::Park)), Wake::Woken);
        assert_eq!(shared.1.load(Relaxed), 7);
    });
}

#[test]
fn a_timeout_does_not_swallow_the_token() {
    model(|| {
        let event = Arc::new(Event::new());
        let theirs = event.clone();
        let setter = thread::spawn(move || theirs.set());
        let _ = event.wait(Wait::new(Reason::Park).until(Some(Instant::now())));
        assert_eq!(event.wait(Wait::new(Reason::Park)), Wake::Woken);
        setter.join().unwrap();
        assert!(event.reset());
    });
}

#[test]
fn a_wait_is_woken_exactly_when_its_waker_was_taken() {
    model(|| {
        let place = Arc::new(Lock::new(None));
        let theirs = place.clone();
        let taker = thread::spawn(move || {
            let waker = theirs.lock().take();
            waker.is_some()
        });
        let wait = Wait::new(Reason::Park).until(Some(Instant::now()));
        let wake = wait.block(|waker| *place.lock() = Some(waker), || place.lock().take());
        assert_eq!(wake == Wake::Woken, taker.join().unwrap());
    });
}

#[test]
fn a_fire_and_a_nudge_resume_once_and_are_both_seen() {
    model(|| {
        let shared = std::sync::Arc::new((Blocker::enter(), AtomicUsize::new(0)));
        let (blocker, cancelled) = &*shared;
        let start = blocker.observe();
        let (firer, nudger) = (shared.clone(), shared.clone());
        thread::spawn(move || {
            let parker = firer.0.parker();
            // SAFETY: the `Arc` keeps the parker alive, and the verdict is its own.
            unsafe { resume(parker, Parker::fire(parker.as_ptr())) }
        });
        thread::spawn(move || {
            nudger.1.store(1, Relaxed);
            nudger.0.nudge();
        });
        loop {
            let seen = blocker.observe();
            if seen.fired_since(start) && cancelled.load(Relaxed) == 1 {
                break;
            }
            blocker.sleep(seen, &Wait::new(Reason::Park));
        }
    });
}

#[test]
fn a_nudge_during_a_plain_wait_spares_it_and_is_seen_by_the_next() {
    model(|| {
        let (blocker, shared) = (Blocker::enter(), Arc::new((Event::new(), AtomicUsize::new(0))));
        let (setter, canceller, task) = (shared.clone(), shared.clone(), shared.clone());
        let nudged = blocker.clone();
        thread::spawn(move || setter.0.set());
        thread::spawn(move || {
            canceller.1.store(1, Relaxed);
            nudged.nudge();
        });
        blocker.run_as_task(Box::new(move || task.1.load(Relaxed) == 1), || {
            assert_eq!(shared.0.wait(Wait::new(Reason::Park)), Wake::Woken);
            assert_eq!(Wait::new(Reason::Sleep).cancellable().expire(), Wake::Cancelled);
        });
    });
}
