use std::panic::catch_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use test_support::eventually;
use vstd::sync::{Arc, Mutex, Semaphore};
use vstd::thread;

use crate::support::*;

/// Free permits that cannot be had show that somebody waits.
fn await_a_waiter(semaphore: &Semaphore) {
    eventually("a thread waits", || semaphore.try_acquire().is_none());
}

#[test]
fn guards_count_their_permits() {
    on_both_kinds(|| {
        let semaphore = Arc::new(Semaphore::new(5));
        let (two, three) = (semaphore.acquire_many(2), semaphore.acquire_many_owned(3));
        assert_eq!((two.permits(), three.permits(), semaphore.available_permits()), (2, 3, 0));
        assert!(semaphore.try_acquire().is_none() && semaphore.try_acquire_owned().is_none());
        assert!(semaphore.acquire_timeout_owned(BRIEF).is_none());
        assert_eq!(semaphore.acquire_many(0).permits(), 0);
        two.forget();
        thread::spawn(move || drop(three)).join().unwrap();
        assert_eq!(format!("{semaphore:?}"), "Semaphore { available_permits: 3, .. }");
    });
}

#[test]
fn nobody_overtakes_a_large_request() {
    on_both_kinds(|| {
        let (semaphore, served) = (Semaphore::new(2), Mutex::new(Vec::new()));
        let serve = |permits| {
            let _guard = semaphore.acquire_many_timeout(permits, Duration::MAX).unwrap();
            served.lock().unwrap().push(permits);
        };
        thread::scope(|scope| {
            scope.spawn(|| serve(3));
            await_a_waiter(&semaphore);
            scope.spawn(|| serve(1));
            let_it_block();
            semaphore.add_permits(1);
        });
        assert_eq!(served.into_inner().unwrap(), [3, 1]);
    });
}

#[test]
fn a_request_that_times_out_stops_holding_others_back() {
    on_both_kinds(|| {
        let semaphore = Semaphore::new(1);
        thread::scope(|scope| {
            scope.spawn(|| assert!(semaphore.acquire_many_timeout(2, 3 * BRIEF).is_none()));
            let_it_block();
            drop(semaphore.acquire());
        });
        assert!(semaphore.try_acquire().is_some());
    });
}

#[test]
fn a_panic_returns_its_permits() {
    on_both_kinds(|| {
        let semaphore = Semaphore::new(1);
        let fail = || {
            let _permit = semaphore.acquire();
            panic!("on purpose");
        };
        catch_unwind(fail).unwrap_err();
        assert!(semaphore.try_acquire().is_some());
    });
}

#[test]
fn too_many_permits_is_a_clear_panic() {
    on_both_kinds(|| {
        let full = Semaphore::new(Semaphore::MAX_PERMITS);
        let held = full.acquire();
        catch_unwind(|| Semaphore::new(usize::MAX)).unwrap_err();
        catch_unwind(|| full.acquire_many(usize::MAX)).unwrap_err();
        let panic = catch_unwind(|| full.add_permits(1)).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains("MAX_PERMITS"));
        assert!(full.try_acquire_many(usize::MAX).is_none());
        held.forget();
        full.add_permits(1);
        assert_eq!(full.available_permits(), Semaphore::MAX_PERMITS);
    });
}

#[test]
fn a_long_line_of_mixed_requests_loses_no_permit_and_makes_none() {
    const PERMITS: usize = 7;
    test_support::within_deadline(|| {
        let (semaphore, held) = (Semaphore::new(PERMITS), AtomicUsize::new(0));
        let borrow = |permits| {
            let _guard = semaphore.acquire_many(permits);
            assert!(held.fetch_add(permits, Relaxed) + permits <= PERMITS);
            thread::yield_now();
            held.fetch_sub(permits, Relaxed);
        };
        let gate = semaphore.acquire_many(PERMITS);
        thread::scope(|scope| {
            for first in 0..300 {
                scope.spawn(move || (first..first + 8).for_each(|n| borrow(1 + n % 5)));
            }
            let_it_block();
            drop(gate);
        });
        assert_eq!(semaphore.available_permits(), PERMITS);
        assert!(semaphore.try_acquire_many(PERMITS).is_some());
    });
}
