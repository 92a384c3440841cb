use std::time::Instant;

use loom::sync::atomic::AtomicU32;
use loom::sync::atomic::Ordering::Relaxed;

use super::parties::{Tally, cancelled, explore};
use crate::rt::own_mark;
use crate::rt::wait_queue::{self, Outcome};
use crate::rt::{PINNED_ONCE, Reason, Wait};
use crate::sync::raw::barrier::{Passage, RawBarrier};
use crate::sync::raw::condvar::RawCondvar;
use crate::sync::raw::fairness::STARVING;
use crate::sync::raw::mutex::RawMutex;
use crate::sync::raw::once::{RawOnce, Stop};
use crate::sync::raw::rwlock::RawRwLock;

fn with_and_without_handover(scenario: impl Fn()) {
    for starving in [false, true] {
        STARVING.set(starving);
        scenario();
    }
}

#[test]
fn the_wait_queue_counts_exactly_the_waiters_that_it_wakes() {
    fn wait_briefly(balance: &AtomicU32) {
        let terms = Wait::new(Reason::Park).until(Some(Instant::now()));
        if let Outcome::Woken { .. } = wait_queue::wait(8, terms, || true) {
            balance.fetch_sub(1, Relaxed);
        }
    }
    let wake = |balance: &AtomicU32| {
        balance.fetch_add(wait_queue::wake(8, 2) as u32, Relaxed);
    };
    explore(
        || AtomicU32::new(0),
        [wait_briefly, wait_briefly, wake],
        |balance| assert_eq!((balance.load(Relaxed), wait_queue::wake(8, 1)), (0, 0)),
    );
}

#[test]
fn a_mutex_excludes_and_strands_nobody() {
    fn add((mutex, tally): &(RawMutex, Tally)) {
        mutex.lock();
        assert_eq!(mutex.holder(), Some(own_mark()));
        tally.add();
        mutex.unlock();
    }
    let make = || (RawMutex::new(), Tally::new());
    with_and_without_handover(|| {
        explore(make, [add, add, |it| (0..2).for_each(|_| add(it))], |it| {
            assert_eq!(it.1.get(), 4)
        });
    });

    // The third party can take the offer that was made to the first or the second.
    STARVING.set(true);
    let add_pinned = |it: &_| {
        PINNED_ONCE.with(|pinned| pinned.set(true));
        add(it);
    };
    explore(make, [add, add, add_pinned], |it| assert_eq!(it.1.get(), 3));
}

#[test]
fn a_mutex_keeps_its_poison_and_strands_nobody() {
    fn add((mutex, tally): &(RawMutex, Tally)) {
        mutex.lock();
        tally.add();
        mutex.unlock();
    }
    let make = || (RawMutex::new(), Tally::new());
    with_and_without_handover(|| {
        explore(make, [add, add, |it| it.0.set_poisoned(true)], |(mutex, tally)| {
            assert_eq!((tally.get(), mutex.is_poisoned(), mutex.holder()), (2, true, None));
            assert_eq!(mutex.try_lock(), Some(true));
        });
    });
}

type Guarded = (RawRwLock, Tally);

fn read((lock, tally): &Guarded) {
    lock.read();
    tally.get();
    lock.unlock_read();
}

fn write((lock, tally): &Guarded) {
    lock.write();
    assert_eq!(lock.writer(), Some(own_mark()));
    tally.add();
    lock.unlock_write();
}

fn explore_rwlock<const N: usize>(parties: [fn(&Guarded); N]) {
    let ends_free = |(lock, _): &Guarded| assert!(lock.try_read(), "a flag was left behind");
    let make = || (RawRwLock::new(), Tally::new());
    with_and_without_handover(|| explore(make, parties, ends_free));
}

#[test]
fn an_rwlock_serves_two_readers_and_a_writer() {
    explore_rwlock([read, write, read]);
}

#[test]
fn an_rwlock_serves_two_writers_and_a_reader() {
    explore_rwlock([write, write, read]);
}

#[test]
fn an_rwlock_serves_three_writers() {
    explore_rwlock([write, write, write]);
}

#[test]
fn a_pinned_party_can_barge_into_an_rwlock() {
    fn pinned(party: fn(&Guarded), guarded: &Guarded) {
        PINNED_ONCE.with(|pinned| pinned.set(true));
        party(guarded);
    }
    explore_rwlock([write, write, |it| pinned(read, it)]);
    explore_rwlock([write, read, |it| pinned(write, it)]);
}

#[test]
fn a_downgrade_lets_no_writer_in_and_strands_nobody() {
    fn downgrade((lock, tally): &Guarded) {
        lock.write();
        tally.add();
        let written = tally.get();
        lock.downgrade();
        assert_eq!(tally.get(), written);
        lock.unlock_read();
    }
    explore_rwlock([downgrade, write]);
    explore_rwlock([downgrade, read]);
}

struct Monitor {
    mutex: RawMutex,
    condvar: RawCondvar,
    posted: Tally,
}

impl Monitor {
    fn new() -> Monitor {
        Monitor { mutex: RawMutex::new(), condvar: RawCondvar::new(), posted: Tally::new() }
    }

    fn post(&self, limit: usize) {
        self.mutex.lock();
        self.posted.add();
        self.mutex.unlock();
        self.condvar.notify(limit);
    }

    fn wait_for_post(&self) {
        self.mutex.lock();
        while self.posted.get() == 0 {
            let ticket = self.condvar.prepare();
            self.mutex.unlock();
            let _ = self.condvar.wait(ticket, None);
            self.mutex.lock();
        }
        self.mutex.unlock();
    }
}

#[test]
fn notify_all_reaches_every_waiter() {
    let parties = [Monitor::wait_for_post, Monitor::wait_for_post, |it: &_| Monitor::post(it, 2)];
    explore(Monitor::new, parties, |it| assert_eq!(it.posted.get(), 1));
}

#[test]
fn a_cancelled_waiter_uses_up_no_notification() {
    fn wait_cancelled(monitor: &Monitor) {
        let ticket = monitor.condvar.prepare();
        if let Outcome::Woken { .. } = cancelled(|| monitor.condvar.wait(ticket, None)) {
            monitor.condvar.notify(1);
        }
    }
    let parties = [wait_cancelled, Monitor::wait_for_post, |it: &_| Monitor::post(it, 1)];
    explore(Monitor::new, parties, |it| assert_eq!(it.posted.get(), 1));
}

#[test]
fn one_initialiser_completes_despite_a_panic_and_all_see_it() {
    fn initialise((once, tally): &(RawOnce, Tally)) {
        if let Ok(attempt) = once.begin(true) {
            tally.add();
            attempt.finish();
        }
        assert_eq!(tally.get(), 1);
    }
    fn fail_then_wait((once, tally): &(RawOnce, Tally)) {
        drop(once.begin(true));
        assert_eq!(once.wait(true), Stop::Complete);
        assert_eq!(tally.get(), 1);
    }
    let make = || (RawOnce::new(false), Tally::new());
    explore(make, [fail_then_wait, initialise, initialise], |it| assert!(it.0.is_complete()));
}

#[test]
fn a_barrier_has_one_leader_a_round_even_if_a_party_is_cancelled() {
    fn pass((barrier, leaders): &(RawBarrier, AtomicU32)) -> Passage {
        let passage = barrier.wait();
        leaders.fetch_add((passage == Passage::Leader).into(), Relaxed);
        passage
    }
    fn pass_twice(shared: &(RawBarrier, AtomicU32)) {
        pass(shared);
        pass(shared);
    }
    fn pass_twice_despite_a_cancellation(shared: &(RawBarrier, AtomicU32)) {
        pass(shared);
        if cancelled(|| pass(shared)) == Passage::Cancelled {
            pass(shared);
        }
    }
    let make = || (RawBarrier::new(2), AtomicU32::new(0));
    explore(make, [pass_twice, pass_twice_despite_a_cancellation], |it| {
        assert_eq!(it.1.load(Relaxed), 2)
    });
}
