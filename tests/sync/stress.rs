//! Virtual and platform threads contend together. A lost wake-up shows as a hang.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use test_support::within_deadline;
use vstd::sync::mpsc::{self, RecvTimeoutError};
use vstd::sync::{Barrier, Condvar, Mutex, RwLock, RwLockWriteGuard, Semaphore};
use vstd::thread;

use crate::support::spawn_mixed;

const THREADS: usize = 24;
const ROUNDS: usize = 500;

fn contend(round: impl Fn(usize, usize) + Sync) {
    let round = &round;
    within_deadline(|| {
        thread::scope(|scope| {
            for index in 0..THREADS {
                spawn_mixed(scope, index, move || (0..ROUNDS).for_each(|n| round(index, n)));
            }
        });
    });
}

/// Called with a lock held, so that the others have to queue.
fn dawdle(round: usize) {
    if round.is_multiple_of(50) {
        thread::sleep(Duration::from_micros(50));
    }
}

/// Runs one side on the test's OS thread and the other on a virtual thread.
fn across_kinds(here: impl FnOnce(), there: impl FnOnce() + Send) {
    within_deadline(|| {
        thread::scope(|scope| {
            scope.spawn(there);
            here();
        });
    });
}

fn ping_pong(rounds: u32) {
    for bound in [0, 1, usize::MAX] {
        let ((ping, pings), (pong, pongs)) = (mpsc::sync_channel(bound), mpsc::sync_channel(bound));
        let serve = move || {
            for n in 0..rounds {
                ping.send(n).unwrap();
                assert_eq!(pongs.recv(), Ok(n));
            }
        };
        across_kinds(serve, move || pings.iter().for_each(|n| pong.send(n).unwrap()));
    }

    let (strokes, struck) = (Mutex::new(0), Condvar::new());
    let play = |side| {
        for _ in 0..rounds {
            *struck.wait_while(strokes.lock().unwrap(), |n| *n % 2 != side).unwrap() += 1;
            struck.notify_one();
        }
    };
    across_kinds(|| play(0), || play(1));
    assert_eq!(*strokes.lock().unwrap(), 2 * rounds);
}

#[test]
fn ping_pong_between_an_os_thread_and_a_virtual_thread() {
    ping_pong(2_000);
}

#[test]
#[ignore = "slow: run it in a release build"]
fn ping_pong_for_millions_of_rounds() {
    // In stretches, each with a deadline of its own.
    (0..20).for_each(|_| ping_pong(50_000));
}

#[test]
fn a_mutex_excludes() {
    let total = Mutex::new(0);
    contend(|_, round| {
        let mut total = total.lock().unwrap();
        let before = *total;
        dawdle(round);
        *total = before + 1;
    });
    assert_eq!(total.into_inner().unwrap(), THREADS * ROUNDS);
}

#[test]
fn readers_never_see_half_a_write() {
    let twins = RwLock::new((0, 0));
    contend(|index, round| {
        let read = if (index + round).is_multiple_of(4) {
            let mut write = twins.write().unwrap();
            write.0 += 1;
            dawdle(round);
            write.1 += 1;
            if round.is_multiple_of(3) {
                return;
            }
            RwLockWriteGuard::downgrade(write)
        } else {
            twins.read().unwrap()
        };
        let first = read.0;
        dawdle(round);
        assert_eq!(first, read.1);
    });
    assert_eq!(twins.into_inner().unwrap().0, THREADS * ROUNDS / 4);
}

#[test]
fn nobody_runs_ahead_of_a_barrier() {
    let (barrier, arrivals, leaders) =
        (Barrier::new(THREADS), AtomicUsize::new(0), AtomicUsize::new(0));
    contend(|_, round| {
        arrivals.fetch_add(1, Relaxed);
        leaders.fetch_add(barrier.wait().is_leader().into(), Relaxed);
        assert_eq!(arrivals.load(Relaxed) / THREADS, round + 1);
    });
    assert_eq!(leaders.into_inner(), ROUNDS);
}

#[test]
fn a_semaphore_keeps_its_count_amid_timeouts() {
    let (semaphore, held) = (Semaphore::new(5), AtomicUsize::new(0));
    contend(|index, round| {
        let permits = 1 + index % 3;
        let timeout =
            if index % 2 == 0 { Duration::from_micros(round as u64) } else { Duration::MAX };
        if let Some(_guard) = semaphore.acquire_many_timeout(permits, timeout) {
            assert!(held.fetch_add(permits, Relaxed) + permits <= 5);
            dawdle(round);
            held.fetch_sub(permits, Relaxed);
        }
    });
    assert_eq!(semaphore.try_acquire_many(5).map(|guard| guard.permits()), Some(5));
    assert_eq!(semaphore.available_permits(), 5);
}

#[test]
fn every_message_arrives_once_and_in_order_amid_timeouts() {
    for bound in [0, 1, 7, usize::MAX] {
        let (sender, receiver) = mpsc::sync_channel::<(usize, usize)>(bound);
        let collector = thread::spawn(move || {
            let mut next = [0; THREADS];
            loop {
                match receiver.recv_timeout(Duration::from_micros(next[0] as u64 % 20)) {
                    Ok((index, round)) => {
                        assert_eq!(std::mem::replace(&mut next[index], round + 1), round);
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return next,
                }
            }
        });
        contend(move |index, round| sender.send((index, round)).unwrap());
        assert_eq!(within_deadline(|| collector.join().unwrap()), [ROUNDS; THREADS]);
    }
}

#[test]
fn a_notification_is_not_spent_on_a_waiter_that_times_out() {
    let (jobs, posted) = (Mutex::new(0), Condvar::new());
    contend(|index, round| {
        let mut waiting = jobs.lock().unwrap();
        match index % 3 {
            0 => {
                *waiting += 1;
                posted.notify_one();
                drop(waiting);
                dawdle(round);
            }
            1 => *posted.wait_while(waiting, |jobs| *jobs == 0).unwrap() -= 1,
            _ => {
                let (_waiting, wait) = posted.wait_timeout(waiting, Duration::ZERO).unwrap();
                if !wait.timed_out() {
                    posted.notify_one();
                }
            }
        }
    });
    assert_eq!(jobs.into_inner().unwrap(), 0);
}
