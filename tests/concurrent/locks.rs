//! What a cancelled task leaves behind for the others.

use std::collections::VecDeque;
use std::sync::Arc;

use test_support::{eventually, within_deadline};
use vstd::concurrent::{self, Executor};
use vstd::sync::{Condvar, LazyLock, Mutex, OnceLock, RwLock, Semaphore, mpsc};
use vstd::thread;

use crate::support::*;

#[test]
fn workers_carry_on_when_the_one_in_recv_is_cancelled() {
    within_deadline(|| {
        let (executor, (jobs, receiver)) = (Executor::new(), mpsc::channel());
        let receiver = Arc::new(Mutex::new(receiver));
        let worker = || {
            let theirs = receiver.clone();
            let task = started(&executor, move || {
                std::iter::from_fn(|| theirs.lock().unwrap().recv().unwrap()).sum::<u32>()
            });
            eventually("a worker holds the lock", || {
                receiver.try_lock().map(|_| assert!(!task.is_finished())).is_err()
            });
            task
        };
        let (holder, other) = (worker(), worker());
        holder.cancel();
        assert_cancelled(holder.join());
        (1..=100).map(Some).chain([None]).for_each(|job| jobs.send(job).unwrap());
        assert_eq!(other.join().unwrap(), 5050);
        assert!(!receiver.is_poisoned());
    });
}

#[test]
fn a_worker_that_queues_for_the_receiver_ends_once_it_has_the_lock() {
    within_deadline(|| {
        let (_jobs, receiver) = mpsc::channel::<()>();
        let (executor, receiver) = (Executor::new(), Arc::new(Mutex::new(receiver)));
        let (held, theirs) = (receiver.lock().unwrap(), receiver.clone());
        let queued = started(&executor, move || theirs.lock().unwrap().recv());
        queued.cancel();
        let queued = queued.join_timeout(BRIEF).unwrap_err();
        drop(held);
        assert_cancelled(queued.join());
        assert!(!receiver.is_poisoned());
    });
}

#[test]
fn a_cancelled_condvar_waiter_neither_poisons_nor_swallows_a_notification() {
    within_deadline(|| {
        let executor = Executor::new();
        for round in 0..200 {
            let shared = Arc::new((Mutex::new((0, VecDeque::new())), Condvar::new()));
            let [victim, other] = [(); 2].map(|()| {
                let shared = shared.clone();
                executor.submit(move || {
                    let mut state = shared.0.lock().unwrap();
                    state.0 += 1;
                    shared.1.wait_while(state, |state| state.1.is_empty()).unwrap().1.pop_front()
                })
            });
            let post = |job| {
                shared.0.lock().unwrap().1.push_back(job);
                shared.1.notify_one();
            };
            while shared.0.lock().unwrap().0 < 2 {
                thread::yield_now();
            }
            victim.cancel();
            post(round);
            if let Ok(taken) = victim.join() {
                assert_eq!(taken, Some(round));
                post(round);
            }
            assert_eq!(other.join().unwrap(), Some(round));
            assert!(!shared.0.is_poisoned());
        }
    });
}

#[test]
fn a_lock_is_poisoned_only_if_the_update_may_be_half_done() {
    static READ: Mutex<u32> = Mutex::new(0);
    static WRITTEN: Mutex<u32> = Mutex::new(0);
    static SHARED: RwLock<u32> = RwLock::new(0);
    assert_cancelled(cancelled_in(|| {
        let (read, mut written) = (READ.lock().unwrap(), WRITTEN.lock().unwrap());
        let shared = SHARED.read().unwrap();
        *written = *read + *shared + 1;
        forever::<()>();
    }));
    assert!(READ.try_lock().is_ok() && SHARED.try_write().is_ok());
    assert!(WRITTEN.is_poisoned());
}

#[test]
fn an_initialiser_runs_to_its_end() {
    static LAZY: LazyLock<bool> = LazyLock::new(|| concurrent::sleep(BRIEF).is_ok());
    static ONCE: OnceLock<()> = OnceLock::new();
    assert_cancelled(cancelled_in(|| {
        concurrent::sleep(AGES).unwrap_err();
        LazyLock::force(&LAZY);
        ONCE.get_or_init(|| thread::sleep(BRIEF));
        forever::<()>();
    }));
    assert_eq!((LazyLock::get(&LAZY), ONCE.get()), (Some(&true), Some(&())));
}

#[test]
fn a_cancelled_task_gives_back_its_permits_and_its_place_in_the_queue() {
    static PERMITS: Semaphore = Semaphore::new(3);
    assert_cancelled(cancelled_in(|| drop((PERMITS.acquire(), PERMITS.acquire_many(3)))));
    assert!(PERMITS.try_acquire_many(3).is_some());
}
