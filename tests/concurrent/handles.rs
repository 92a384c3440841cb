use std::sync::Arc;

use vstd::concurrent::{self, CancelHandle, Executor, ScopeBuilder};
use vstd::thread;

use crate::support::{BRIEF, Outcome, assert_cancelled, forever, on_both_kinds, started};

fn cancel_soon(handle: CancelHandle) {
    fn shareable<T: Clone + Send + Sync + 'static>(value: T) -> T {
        value.clone()
    }
    let handle = shareable(handle);
    std::thread::spawn(move || {
        thread::sleep(BRIEF);
        handle.cancel();
    });
}

#[test]
fn a_task_is_cancelled_during_its_join_and_no_other_is() {
    on_both_kinds(|| {
        let executor = Executor::new();
        let (task, other) = (executor.submit(forever::<()>), started(&executor, forever::<()>));
        cancel_soon(task.cancel_handle());
        assert_cancelled(task.join());
        other.join_timeout(BRIEF).expect_err("it runs on").cancel();
    });
}

#[test]
fn an_executor_is_cancelled_while_it_closes() {
    on_both_kinds(|| {
        let executor = Executor::new();
        let task = executor.submit(forever::<()>);
        cancel_soon(executor.cancel_handle());
        executor.close().unwrap();
        assert_cancelled(task.join());
    });
}

#[test]
fn a_scope_of_either_kind_is_cancelled_with_its_body() {
    on_both_kinds(|| {
        assert_cancelled(concurrent::scope(|scope| -> Outcome {
            scope.fork(forever::<Outcome>);
            cancel_soon(scope.cancel_handle());
            forever()
        }));
        assert_cancelled(concurrent::first_success(|scope| {
            scope.fork(forever::<Outcome>);
            cancel_soon(scope.cancel_handle());
            Ok(())
        }));
    });
}

#[test]
fn a_subtask_is_cancelled_alone() {
    on_both_kinds(|| {
        let outcome: Outcome<_> = ScopeBuilder::new().all_succeed(|scope| {
            let subtask = scope.fork(forever::<Outcome>);
            cancel_soon(subtask.cancel_handle());
            assert_cancelled(subtask.join());
            scope.fork(|| Ok(7)).join()
        });
        assert_eq!(outcome.unwrap(), 7);
    });
}

#[test]
fn a_handle_that_outlives_its_target_keeps_no_result_and_does_nothing() {
    on_both_kinds(|| {
        let (executor, result) = (Executor::new(), Arc::new(()));
        let copy = result.clone();
        let mut handles = vec![executor.submit(|| copy).cancel_handle(), executor.cancel_handle()];
        executor.close().unwrap();
        assert_eq!(Arc::strong_count(&result), 1);
        let outcome: Outcome = concurrent::scope(|_| {
            concurrent::scope(|scope| {
                handles.extend([scope.cancel_handle(), scope.fork(|| Ok(())).cancel_handle()]);
                Outcome::Ok(())
            })?;
            handles.iter().for_each(CancelHandle::cancel);
            Ok(concurrent::check_cancelled()?)
        });
        outcome.unwrap();
    });
}
