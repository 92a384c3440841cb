//! Threads that wait for futures, and futures that wait for threads.

use std::assert_matches;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{oneshot, watch};
use vstd::concurrent::{Executor, ScopeBuilder, TaskError};
use vstd::runtime::block_on;
use vstd::sync::mpsc;
use vstd::thread;

use crate::support::{BRIEF, Counter, Outcome, forever, on_both_kinds, threads_are_virtual};

fn tokio_with_one_worker() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap()
}

impl Wake for Counter {
    fn wake(self: Arc<Self>) {
        self.add();
    }
}

#[test]
fn a_thread_waits_for_tokios_tasks_and_timers() {
    let tokio = tokio_with_one_worker();
    on_both_kinds(|| {
        let task = tokio.spawn(async { (tokio::time::sleep(BRIEF).await, 42).1 });
        assert_eq!(block_on(task).unwrap(), 42);
        let _entered = tokio.enter();
        block_on(async { (tokio::time::sleep(BRIEF).await, tokio::task::yield_now().await) });
    });
}

#[test]
fn a_crowd_that_waits_for_tasks_needs_no_os_threads() {
    test_support::isolated(&[], || {
        let tokio = tokio_with_one_worker();
        if threads_are_virtual() && cfg!(target_os = "linux") {
            test_support::crowds_need_no_os_threads(|crowd| {
                let (open, gate) = watch::channel(0);
                thread::scope(|scope| {
                    for _ in 0..crowd.size {
                        let mut gate = gate.clone();
                        let task =
                            tokio.spawn(async move { *gate.wait_for(|&it| it > 0).await.unwrap() });
                        scope.spawn(|| (crowd.arrive(), assert_eq!(block_on(task).unwrap(), 7)));
                    }
                    crowd.measure();
                    open.send(7).unwrap();
                });
            });
        }
    });
}

#[test]
fn a_deadline_drops_the_future_even_if_that_keeps_waking_itself() {
    on_both_kinds(|| {
        for is_restless in [false, true] {
            let drops = Counter::default();
            let guard = drops.guard();
            let future = std::future::poll_fn(move |context| {
                let _kept = &guard;
                is_restless.then(|| context.waker().wake_by_ref());
                Poll::Pending
            });
            let outcome: Outcome =
                ScopeBuilder::new().timeout(BRIEF).all_succeed(|_| block_on(future));
            assert_matches!((outcome, drops.get()), (Err(TaskError::TimedOut), 1));
        }
    });
}

#[test]
fn awaiting_a_thread_leaves_the_executor_free() {
    on_both_kinds(|| {
        let (tokio, executor) = (Builder::new_current_thread().build().unwrap(), Executor::new());
        tokio.block_on(async {
            for builder in [thread::Builder::new(), thread::Builder::new().platform()] {
                let (sender, receiver) = oneshot::channel();
                let awaiting = tokio::spawn(builder.spawn(|| block_on(receiver)).unwrap());
                tokio::task::yield_now().await;
                sender.send(7).unwrap();
                assert_eq!(awaiting.await.unwrap().unwrap(), Ok(7));
            }
            let panicked = thread::spawn(|| std::panic::resume_unwind(Box::new(3_u8))).await;
            assert_eq!(panicked.unwrap_err().downcast_ref(), Some(&3_u8));

            assert_eq!(executor.submit(|| 42).await.unwrap(), 42);
            assert_matches!(
                executor.submit(|| panic!("on purpose")).await,
                Err(TaskError::Panicked(_))
            );
            let task = executor.submit(forever::<()>);
            let handle = task.cancel_handle();
            tokio::spawn(async move { handle.cancel() });
            assert_matches!(task.await, Err(TaskError::Cancelled));
        });
    });
}

#[test]
fn a_waker_can_use_thread_locals_that_the_awaited_thread_has_used() {
    thread_local!(static NAME: String = format!("{:?}", std::thread::current().id()));
    struct Curious(Counter);
    impl Wake for Curious {
        fn wake(self: Arc<Self>) {
            NAME.with(|_| self.0.add());
        }
    }
    on_both_kinds(|| {
        for builder in [thread::Builder::new(), thread::Builder::new().platform()] {
            let ((sender, receiver), wakes) = (mpsc::channel::<()>(), Counter::default());
            let mut handle = builder.spawn(move || NAME.with(|_| receiver.recv())).unwrap();
            let waker = Waker::from(Arc::new(Curious(wakes.clone())));
            assert!(Pin::new(&mut handle).poll(&mut Context::from_waker(&waker)).is_pending());
            drop(sender);
            wakes.reaches(1);
        }
    });
}

#[test]
fn only_the_latest_waker_is_woken_and_a_join_can_follow_a_poll() {
    on_both_kinds(|| {
        let poll = |handle: &mut thread::JoinHandle<_>, counter: &Arc<Counter>| {
            Pin::new(handle).poll(&mut Context::from_waker(&Waker::from(counter.clone())))
        };
        for ending in ["poll", "join", "drop"] {
            let ((sender, receiver), [old, new]) =
                (mpsc::channel(), [(); 2].map(|()| Arc::<Counter>::default()));
            let mut handle = thread::spawn(move || receiver.recv().unwrap());
            assert!(poll(&mut handle, &old).is_pending() && poll(&mut handle, &new).is_pending());
            thread::spawn(move || (thread::sleep(BRIEF), sender.send(7)));
            match ending {
                "poll" => {
                    new.reaches(1);
                    assert_matches!(poll(&mut handle, &old), Poll::Ready(Ok(7)));
                }
                "join" => assert_eq!(handle.join().unwrap(), 7),
                _ => drop(handle),
            }
            test_support::eventually("the wakers are let go", || Arc::strong_count(&new) == 1);
            assert_eq!((old.get(), Arc::strong_count(&old)), (0, 1));
        }
    });
}
