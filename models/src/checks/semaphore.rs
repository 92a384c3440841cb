use std::time::Instant;

use super::parties::{Tally, cancelled, explore};
use crate::rt::Wake;
use crate::rt::wait::semaphore::RawSemaphore;

fn take(semaphore: &RawSemaphore, permits: usize, deadline: Option<Instant>) -> bool {
    semaphore.try_acquire(permits) || semaphore.acquire("", permits, deadline) == Wake::Woken
}

fn borrow(semaphore: &RawSemaphore, permits: usize, deadline: Option<Instant>) {
    if take(semaphore, permits, deadline) {
        semaphore.pass_on(permits);
    }
}

fn has_exactly<const PERMITS: usize>(semaphore: &RawSemaphore) {
    assert_eq!(semaphore.available(), PERMITS);
    assert!(semaphore.try_acquire(PERMITS), "the queue was left flagged");
}

#[test]
fn one_permit_excludes() {
    fn add((semaphore, tally): &(RawSemaphore, Tally)) {
        assert!(take(semaphore, 1, None));
        tally.add();
        semaphore.pass_on(1);
    }
    explore(|| (RawSemaphore::new(1), Tally::new()), [add; 3], |it| has_exactly::<1>(&it.0));
}

#[test]
fn no_permit_vanishes_in_a_race_with_a_timeout_or_a_cancellation() {
    let interrupted = |semaphore: &RawSemaphore| cancelled(|| borrow(semaphore, 2, None));
    explore(
        || RawSemaphore::new(0),
        [interrupted, |it| borrow(it, 1, Some(Instant::now())), |it| it.release(2)],
        has_exactly::<2>,
    );
}

#[test]
fn a_large_request_that_gives_up_lets_a_small_one_through() {
    explore(
        || RawSemaphore::new(1),
        [|it| assert!(!take(it, 2, Some(Instant::now()))), |it| borrow(it, 1, None)],
        has_exactly::<1>,
    );
}

#[test]
fn permits_that_are_passed_on_add_up_with_those_that_are_released() {
    explore(
        || RawSemaphore::new(0),
        [|it| borrow(it, 3, None), |it| it.pass_on(2), |it| it.release(2)],
        has_exactly::<4>,
    );
}
