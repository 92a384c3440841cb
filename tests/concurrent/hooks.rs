use std::sync::mpsc;
use std::time::Instant;

use vstd::concurrent::{self, ScopeBuilder, ScopedValue, deadline, on_cancel};
use vstd::thread;

use crate::support::{
    AGES, BRIEF, Counter, Outcome, assert_cancelled, assert_timed_out, cancelled_in, forever,
    on_both_kinds, panic_of,
};

fn briefly<T>(body: impl FnOnce() -> T) -> Outcome<T> {
    ScopeBuilder::new().timeout(BRIEF).all_succeed(|_| Ok(body()))
}

fn until<T>(end: Instant, body: impl FnOnce() -> T) -> T {
    ScopeBuilder::new().deadline(end).all_succeed(|_| Outcome::Ok(body())).unwrap()
}

#[test]
fn the_deadline_is_the_nearest_that_binds_the_caller() {
    on_both_kinds(|| {
        let (near, far) = (Instant::now() + AGES, Instant::now() + 2 * AGES);
        assert_eq!(deadline(), None);
        assert_eq!(until(near, || until(far, deadline)), Some(near));
        assert_eq!(until(far, || (until(near, deadline), deadline())), (Some(near), Some(far)));
        assert_eq!(until(near, || concurrent::shield(deadline)), None);
        assert_eq!(until(near, || concurrent::shield(|| until(far, deadline))), Some(far));
        assert_eq!(until(near, || thread::spawn(deadline).join().unwrap()), None);
        assert_eq!(
            until(near, || thread::scope(|it| it.spawn(deadline).join().unwrap())),
            Some(near)
        );
    });
}

#[test]
fn a_deadline_runs_the_hook_to_its_end_while_the_body_is_in_a_foreign_wait() {
    static REQUEST: ScopedValue<u32> = ScopedValue::new();
    on_both_kinds(|| {
        let ((stop, stopped), mut seen) = (mpsc::channel(), None);
        let hook = || {
            stop.send(()).unwrap();
            thread::sleep(BRIEF);
            seen = Some((REQUEST.get(), concurrent::is_cancelled()));
        };
        let outcome = REQUEST.bind(&7, || briefly(|| on_cancel(hook, || stopped.recv().unwrap())));
        assert_timed_out(outcome);
        assert_eq!(seen, Some((Some(7), false)));
    });
}

#[test]
fn cancelling_a_task_runs_its_hooks() {
    let outcome = cancelled_in(|| {
        let (stop, stopped) = mpsc::channel();
        let send = |value| stop.send(value).unwrap();
        let receive_both = || stopped.iter().take(2).sum::<u32>();
        on_cancel(|| send(1), || on_cancel(|| send(2), receive_both))
    });
    assert_eq!(outcome.unwrap(), 3);
}

#[test]
fn the_hook_runs_even_if_the_body_notices_first() {
    on_both_kinds(|| {
        let runs = Counter::default();
        assert_timed_out(briefly(|| on_cancel(|| runs.add(), forever::<()>)));
        for _ in 0..100 {
            assert_cancelled(concurrent::scope(|scope| {
                on_cancel(|| runs.add(), || scope.cancel_handle().cancel());
                on_cancel(|| runs.add(), || ());
                Ok(())
            }));
        }
        assert_eq!(runs.get(), 201);
    });
}

#[test]
fn without_a_cancellation_the_hook_is_dropped() {
    on_both_kinds(|| {
        let (runs, drops) = (Counter::default(), Counter::default());
        let call = || {
            let guard = drops.guard();
            on_cancel(|| drop((runs.add(), guard)), || 7)
        };
        assert_eq!(call() + until(Instant::now() + AGES, call), 14);
        let outcome: Outcome<_> = concurrent::scope(|scope| {
            let before = call();
            scope.cancel_handle().cancel();
            Ok(before + concurrent::shield(call))
        });
        assert_eq!((outcome.unwrap(), runs.get(), drops.get()), (14, 0, 4));
    });
}

#[test]
fn a_panic_of_the_body_or_else_of_the_hook_goes_on() {
    on_both_kinds(|| {
        let hook = || panic!("hook");
        assert_eq!(panic_of(|| briefly(|| on_cancel(hook, forever::<()>))), "hook");
        assert_eq!(panic_of(|| briefly(|| on_cancel(hook, || concurrent::sleep(AGES)))), "hook");
        let body = || concurrent::sleep(AGES).unwrap_or_else(|_| panic!("body"));
        assert_eq!(panic_of(|| briefly(|| on_cancel(hook, body))), "body");
    });
}
