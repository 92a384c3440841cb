use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use test_support::{eventually, isolated, within_deadline};
use vstd::concurrent::{Executor, TaskError, TrySubmitError};
use vstd::sync::mpsc;
use vstd::thread;

use crate::support::*;

#[test]
fn each_task_gets_a_fresh_numbered_thread() {
    on_both_kinds(|| {
        let executor = Executor::builder().name("worker").build();
        for number in 0..3 {
            let name = executor.submit(|| thread::current().name().map(String::from)).join();
            assert_eq!(name.unwrap(), Some(format!("worker-{number}")));
        }
        assert!(Executor::new().submit(|| thread::current().name().is_none()).join().unwrap());
    });
}

#[test]
fn close_and_drop_wait_for_detached_tasks_and_their_thread_locals() {
    thread_local!(static KEPT: std::cell::Cell<Option<CountsDrop>> = const { std::cell::Cell::new(None) });
    on_both_kinds(|| {
        for end in [drop, |executor: Executor| executor.close().unwrap()] {
            let (executor, drops) = (Executor::new(), Counter::default());
            let held = executor.submit(|| thread::sleep(BRIEF));
            for _ in 0..20 {
                let guard = drops.guard();
                executor.submit(move || {
                    thread::sleep(BRIEF);
                    KEPT.set(Some(guard));
                });
            }
            end(executor);
            assert_eq!(drops.get(), 20);
            assert!(held.is_finished());
        }
    });
}

#[test]
fn a_finished_task_is_not_retained() {
    within_deadline(|| {
        let (executor, drops) = (Executor::new(), Counter::default());
        let (captured, result) = (drops.guard(), drops.guard());
        executor.submit(move || {
            let _captured = &captured;
            thread::sleep(BRIEF);
            result
        });
        drops.reaches(2);
    });
}

#[test]
fn join_timeout_hands_back_a_running_task() {
    on_both_kinds(|| {
        let (executor, (sender, receiver)) = (Executor::new(), mpsc::channel());
        let task = executor.submit(move || receiver.recv().unwrap());
        let task = task.join_timeout(BRIEF).unwrap_err();
        assert!(!task.is_finished());
        sender.send(7).unwrap();
        assert_eq!(task.join_timeout(std::time::Duration::MAX).unwrap().unwrap(), 7);
    });
}

#[test]
fn join_timeout_does_not_wait_for_a_stuck_destructor() {
    thread_local!(static KEPT: std::cell::OnceCell<Box<dyn Send>> = const { std::cell::OnceCell::new() });
    on_both_kinds(|| {
        let (executor, (_release, stuck)) = (Executor::new(), mpsc::channel::<()>());
        let destructor = Box::new(OnDrop(move || _ = stuck.recv()));
        let task = executor.submit(|| KEPT.with(|kept| kept.set(destructor).is_ok()));
        eventually("its closure has returned", || task.is_finished());
        assert!(task.join_timeout(BRIEF).unwrap().unwrap());
    });
}

#[test]
fn the_limit_is_never_exceeded() {
    on_both_kinds(|| {
        let executor = Executor::builder().limit(3).build();
        let running = Arc::new(AtomicUsize::new(0));
        thread::scope(|submitters| {
            for _ in 0..4 {
                submitters.spawn(|| {
                    for _ in 0..50 {
                        let running = running.clone();
                        executor.submit(move || {
                            assert!(running.fetch_add(1, SeqCst) < 3);
                            thread::yield_now();
                            running.fetch_sub(1, SeqCst);
                        });
                    }
                });
            }
        });
        executor.close().unwrap();
    });
}

#[test]
fn try_submit_hands_the_closure_back_until_a_place_is_free() {
    on_both_kinds(|| {
        let executor = Executor::builder().limit(1).build();
        let busy = executor.submit(forever::<()>);
        let Err(TrySubmitError::Full(refused)) = executor.try_submit(|| 7) else { panic!() };
        busy.cancel();
        assert_cancelled(busy.join());
        assert_panicked(executor.try_submit(|| panic!("oops")).unwrap().join(), "oops");
        assert_eq!(executor.try_submit(refused).unwrap().join().unwrap(), 7);
    });
}

#[test]
fn a_submitter_that_is_cancelled_at_the_limit_takes_no_place() {
    let executor = Arc::new(Executor::builder().limit(1).build());
    let busy = executor.submit(forever::<()>);
    let theirs = executor.clone();
    assert_cancelled(cancelled_in(move || theirs.submit(|| ())));
    busy.cancel();
    assert_cancelled(busy.join());
    executor.try_submit(|| ()).unwrap();
}

#[test]
fn a_limit_of_zero_is_refused() {
    assert!(panic_of(|| Executor::builder().limit(0)).contains("at least 1"));
}

#[test]
fn a_task_that_cannot_start_is_reported_and_forgotten() {
    within_deadline(|| {
        let executor = Executor::builder().limit(1).stack_size(1 << 60).build();
        for _ in 0..2 {
            assert!(matches!(executor.try_submit(|| ()), Err(TrySubmitError::NotStarted(_))));
        }
        assert!(panic_of(|| executor.submit(|| ())).contains("failed to start a task"));
        executor.close().unwrap();
    });
}

#[test]
fn a_panic_goes_to_the_joiner_or_else_to_the_closer() {
    on_both_kinds(|| {
        let executor = Executor::new();
        assert_panicked(executor.submit(|| panic!("joined")).join(), "joined");
        executor.close().unwrap();

        for finishes_first in [false, true] {
            let executor = Executor::new();
            let task = executor.submit(|| {
                thread::sleep(BRIEF);
                panic!("unjoined")
            });
            eventually("it has finished", || !finishes_first || task.is_finished());
            drop(task);
            assert_panicked(executor.close(), "unjoined");
        }
    });
}

#[test]
fn a_panic_that_nobody_joins_survives_either_order_of_drops() {
    on_both_kinds(|| {
        let executor = Executor::new();
        executor.submit(|| panic!("unjoined"));
        assert_eq!(panic_of(|| drop(executor)), "unjoined");

        let task = Executor::new().submit(|| panic!("outlived"));
        assert_eq!(panic_of(|| drop(task)), "outlived");
    });
}

#[test]
fn a_task_may_drop_its_own_executor() {
    within_deadline(|| {
        let (executor, (sender, receiver)) = (Executor::new(), mpsc::channel::<Executor>());
        let task = executor.submit(move || drop(receiver.recv()));
        sender.send(executor).unwrap();
        task.join().unwrap();
    });
}

#[test]
fn cancelling_the_executor_ends_running_and_later_tasks() {
    on_both_kinds(|| {
        let executor = Executor::new();
        let running = started(&executor, forever::<()>);
        executor.cancel();
        assert_cancelled(running.join());
        assert_cancelled(executor.submit(|| panic!("it ran")).join());
        executor.close().unwrap();
    });
}

#[test]
fn a_cancelled_closer_cancels_the_tasks_and_waits_for_them() {
    let with_a_task = |drops: Counter| {
        let (executor, guard) = (Executor::new(), drops.guard());
        executor.submit(move || (guard, forever::<()>()));
        executor
    };
    let drops = Counter::default();
    let [a, b, c] = [(); 3].map(|()| with_a_task(drops.clone()));
    assert!(matches!(cancelled_in(|| a.close()), Ok(Err(TaskError::Cancelled))));
    assert_cancelled(cancelled_in(|| drop(b)));
    assert_cancelled(cancelled_in(|| (c, forever::<()>())));
    assert_eq!(drops.get(), 3);
}

#[test]
fn memory_does_not_grow_with_the_tasks_that_have_finished() {
    // Each carrier keeps some records for its next spawns, so the bound is for two.
    isolated(&[("VSTD_PARALLELISM", "2")], || {
        if !threads_are_virtual() {
            return;
        }
        let executor = Executor::builder().limit(16).build();
        let heap_after = |tasks| {
            for _ in 0..tasks {
                executor.submit(|| thread::park_timeout(std::time::Duration::ZERO));
            }
            heap::live_bytes()
        };
        let (before, after) = (heap_after(2000), heap_after(40_000));
        assert!(after - before < 200_000, "grew from {before} to {after} bytes");
    });
}

#[test]
fn a_task_costs_at_most_one_allocation() {
    if !threads_are_virtual() {
        return;
    }
    on_both_kinds(|| {
        let executor = Executor::new();
        let before = heap::own_allocations();
        // All are kept, or each would reuse the memory of the one before.
        let tasks: Vec<_> = (0..1000).map(|n| executor.submit(move || n)).collect();
        assert!(tasks.into_iter().map(|task| task.join().unwrap()).eq(0..1000));
        let allocations = heap::own_allocations() - before;
        // Fewer, if the carrier has kept the memory of other tests' threads.
        assert!((1..1100).contains(&allocations), "{allocations}");
    });
}
