use std::cell::Cell;
use std::panic::catch_unwind;
use std::time::Instant;

use test_support::{in_subprocess, within_deadline};
use vstd::concurrent::{self, Cancelled, Executor, ScopeBuilder, TaskError};
use vstd::sync::{Barrier, Condvar, Mutex, Semaphore, mpsc};
use vstd::thread;

use crate::support::*;

/// Returns once the caller has been cancelled, without having unwound.
fn await_cancellation() {
    concurrent::sleep(AGES).unwrap_err();
}

fn sleeps_in_full() -> bool {
    let start = Instant::now();
    thread::sleep(BRIEF);
    start.elapsed() >= BRIEF
}

#[test]
fn calls_without_an_error_unwind() {
    let calls: [fn(); _] = [
        forever,
        || loop {
            thread::park();
        },
        || loop {
            thread::park_timeout(AGES);
        },
        || drop(Semaphore::new(0).acquire()),
        || drop(Semaphore::new(0).acquire_timeout(AGES)),
        || drop(Condvar::new().wait_while(Mutex::new(()).lock().unwrap(), |()| true)),
        || _ = Barrier::new(2).wait(),
        || {
            let (_sender, receiver) = mpsc::channel::<()>();
            receiver.iter().for_each(drop);
        },
        || {
            let (_sender, receiver) = mpsc::sync_channel::<()>(0);
            let _ = receiver.recv_timeout(AGES);
        },
        || {
            let (_sender, receiver) = mpsc::channel::<()>();
            let _ = thread::spawn(move || receiver.recv()).join();
        },
    ];
    for call in calls {
        assert_cancelled(cancelled_in(call));
    }
}

#[test]
fn a_cancelled_send_hands_its_message_back() {
    for capacity in [0, 1] {
        let (sender, receiver) = mpsc::sync_channel(capacity);
        let refused = cancelled_in(move || (0..).find_map(|n| sender.send(n).err()));
        assert_eq!(refused.unwrap(), Some(mpsc::SendError(capacity)));
        assert_eq!(receiver.iter().count(), capacity);
    }
}

#[test]
fn a_cancelled_joiner_leaves_the_task_running() {
    let (executor, (sender, receiver)) = (Executor::new(), mpsc::sync_channel(0));
    let task = executor.submit(move || receiver.recv());
    assert_cancelled(cancelled_in(|| task.join()).unwrap());
    within_deadline(|| sender.send(()).unwrap());
}

#[test]
fn computing_code_can_poll() {
    let polled = cancelled_in(|| std::iter::repeat_with(concurrent::check_cancelled).collect());
    assert!(matches!(polled, Ok(Err::<(), _>(Cancelled))));
    assert!(!concurrent::is_cancelled());
}

#[test]
fn a_cancellation_after_the_end_changes_nothing() {
    let task = Executor::new().submit(|| 7);
    task.cancel();
    assert_eq!(task.join().unwrap(), 7);
}

#[test]
fn it_unwinds_once_but_errors_repeat() {
    let outcome = cancelled_in(|| {
        assert!(catch_unwind(forever::<()>).unwrap_err().is::<Cancelled>());
        assert!(sleeps_in_full());
        let (_sender, receiver) = mpsc::channel::<()>();
        assert!(receiver.recv().is_err() && receiver.recv().is_err());
        [(); 2].map(|()| concurrent::sleep(AGES))
    });
    assert_eq!(outcome.unwrap(), [Err(Cancelled); 2]);
}

#[test]
fn destructors_block_undisturbed_while_unwinding() {
    for unwind in [forever::<()>, || panic!("an ordinary panic")] {
        let finished = Counter::default();
        let theirs = finished.clone();
        let outcome = cancelled_in(move || {
            let _guard = OnDrop(|| {
                if concurrent::is_cancelled()
                    && sleeps_in_full()
                    && concurrent::sleep(BRIEF).is_ok()
                {
                    theirs.add();
                }
            });
            await_cancellation();
            unwind();
        });
        assert!(outcome.is_err());
        assert_eq!(finished.get(), 1);
    }
}

#[test]
fn thread_local_destructors_are_not_cancelled() {
    thread_local!(static KEPT: Cell<Option<Box<dyn Send>>> = const { Cell::new(None) });
    let finished = Counter::default();
    let theirs = finished.clone();
    let destructor = OnDrop(move || sleeps_in_full().then(|| theirs.add()).unwrap());
    cancelled_in(|| {
        KEPT.set(Some(Box::new(destructor)));
        await_cancellation();
    })
    .unwrap();
    assert_eq!(finished.get(), 1);
}

#[test]
fn a_shield_puts_the_cancellation_off() {
    let finished = Counter::default();
    let theirs = finished.clone();
    assert_cancelled(cancelled_in(move || {
        await_cancellation();
        concurrent::shield(|| {
            concurrent::shield(|| assert!(sleeps_in_full()));
            assert!(!concurrent::is_cancelled() && sleeps_in_full());
            let subtask: Outcome<bool> =
                concurrent::scope(|scope| scope.fork(|| Ok(sleeps_in_full())).join());
            assert!(subtask.unwrap());
            assert_timed_out(
                ScopeBuilder::new().timeout(BRIEF).all_succeed(|_| forever::<Outcome>()),
            );
            theirs.add();
        });
        forever::<()>();
    }));
    assert_eq!(finished.get(), 1);
}

#[test]
fn a_plain_thread_is_not_cancelled_with_the_task_that_spawned_it() {
    let outcome = cancelled_in(|| {
        await_cancellation();
        thread::spawn(|| sleeps_in_full() && !concurrent::is_cancelled())
    });
    assert!(outcome.unwrap().join().unwrap());
}

#[test]
fn a_thread_scope_cancels_its_threads_and_outlasts_them() {
    for joins in [false, true] {
        let ended = Counter::default();
        let theirs = ended.clone();
        assert_cancelled(cancelled_in(move || {
            let _borrowed = OnDrop(|| assert_eq!(theirs.get(), 2));
            let borrower = || {
                let _slow = OnDrop(|| sleeps_in_full().then(|| theirs.add()).unwrap());
                forever::<()>()
            };
            thread::scope(|scope| {
                thread::Builder::new().platform().spawn_scoped(scope, borrower).unwrap();
                let handle = scope.spawn(borrower);
                if joins {
                    handle.join().unwrap();
                }
            });
        }));
        assert_eq!(ended.get(), 2);
    }
}

#[test]
fn unwinding_prints_nothing() {
    let child = in_subprocess(&[], || assert_cancelled(cancelled_in(forever::<()>)));
    child.assert_success();
    assert!(!child.stderr.contains("panicked"), "{child:?}");
}

#[test]
fn errors_convert_to_what_io_callers_expect() {
    use std::io::{Error, ErrorKind};
    let cancelled = Error::from(TaskError::Cancelled);
    assert!(Cancelled::caused(&cancelled) && cancelled.kind() != ErrorKind::Interrupted);
    assert_eq!(Error::from(TaskError::TimedOut).kind(), ErrorKind::TimedOut);
}
