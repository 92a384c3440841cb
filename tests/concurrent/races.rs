//! Cancellation, timeouts and completion at the same moment. Whichever wins, nothing is lost.

use std::sync::Arc;
use std::time::Duration;

use vstd::concurrent::{self, Executor, ScopeBuilder, TaskError};
use vstd::sync::{Semaphore, mpsc};
use vstd::thread;

use crate::support::*;

const ROUNDS: u64 = 400;

fn jitter(seed: u64) -> Duration {
    Duration::from_micros(seed * 37 % 200)
}

#[test]
fn a_task_yields_its_value_exactly_when_its_closure_returned() {
    on_both_kinds(|| {
        let executor = Executor::new();
        for round in 0..ROUNDS {
            let returned = Counter::default();
            let theirs = returned.clone();
            let task = executor.submit(move || {
                thread::sleep(jitter(round));
                theirs.add();
            });
            let outcome = task.join_timeout(jitter(round / 3)).unwrap_or_else(|task| {
                task.cancel();
                task.join()
            });
            assert_eq!(returned.get(), usize::from(outcome.is_ok()), "{outcome:?}");
        }
    });
}

#[test]
fn a_message_is_received_or_still_there() {
    on_both_kinds(|| {
        for round in 0..ROUNDS {
            let (sender, receiver) = mpsc::sync_channel(round as usize % 2);
            let (mut sent, mut received) = (0, 0);
            let receiver = std::sync::Mutex::new(receiver);
            assert_timed_out(ScopeBuilder::new().timeout(jitter(round)).all_succeed(|scope| {
                scope.fork(|| {
                    while !concurrent::is_cancelled() && sender.send(()).is_ok() {
                        sent += 1;
                    }
                    Ok(())
                });
                receiver.lock().unwrap().iter().for_each(|()| received += 1);
                Ok(())
            }));
            let receiver = receiver.into_inner().unwrap_or_else(|poison| poison.into_inner());
            assert_eq!(received + receiver.try_iter().count(), sent);
        }
    });
}

#[test]
fn a_scope_that_times_out_has_taken_no_message() {
    on_both_kinds(|| {
        for round in 0..ROUNDS {
            let (sender, receiver) = mpsc::channel();
            let sender = thread::spawn(move || {
                thread::sleep(jitter(round / 3));
                sender.send(round).unwrap();
            });
            let timed = ScopeBuilder::new().timeout(jitter(round));
            let received: Outcome<_> = timed.all_succeed(|_| Ok(receiver.recv()));
            assert_eq!(received.unwrap_or_else(|_| receiver.recv()), Ok(round));
            sender.join().unwrap();
        }
    });
}

#[test]
fn permits_survive_cancellations_and_timeouts() {
    on_both_kinds(|| {
        let (executor, permits) = (Executor::new(), Arc::new(Semaphore::new(2)));
        for round in 0..ROUNDS {
            let held = permits.acquire_many(2);
            let waiters = [1, 2].map(|count| {
                let permits = permits.clone();
                executor
                    .submit(move || permits.acquire_many_timeout(count, jitter(round)).is_some())
            });
            thread::sleep(jitter(round / 3));
            waiters[0].cancel();
            drop(held);
            waiters[1].cancel();
            waiters.into_iter().for_each(|waiter| drop(waiter.join()));
            assert_eq!(permits.available_permits(), 2);
        }
    });
}

#[test]
fn a_scope_reports_a_cause_and_never_its_effect() {
    on_both_kinds(|| {
        for round in 0..ROUNDS {
            let drops = Counter::default();
            let outcome: Outcome =
                ScopeBuilder::new().timeout(jitter(round)).all_succeed(|scope| {
                    let (first, second) = (drops.guard(), drops.guard());
                    scope.fork(move || Ok((first, concurrent::sleep(AGES)?)));
                    let fail = move || {
                        let _second = second;
                        thread::sleep(jitter(round / 3));
                        Err(TaskError::NoSubtasks)
                    };
                    scope.fork(fail).join()
                });
            assert!(
                matches!(outcome, Err(TaskError::TimedOut | TaskError::NoSubtasks)),
                "{outcome:?}"
            );
            assert_eq!(drops.get(), 2);
        }
    });
}
