use std::error::Error;
use std::ops::ControlFlow;
use std::time::Instant;
use std::{io, mem};

use test_support::{isolated, within_deadline};
use vstd::concurrent::{self, Policy, ScopeBuilder, TaskError};
use vstd::thread;

use crate::support::*;

fn fails<T>(message: &str) -> io::Result<T> {
    Err(io::Error::other(message))
}

#[test]
fn subtasks_borrow_return_different_types_and_use_question_marks() {
    on_both_kinds(|| {
        let (text, mut seen) = (String::from("41"), Vec::new());
        let outcome: Result<_, Box<dyn Error + Send + Sync>> = concurrent::scope(|scope| {
            let number = scope.fork(|| Ok(text.parse::<u32>()? + 1));
            let first = scope.fork(|| Ok(&text[..1]));
            scope.fork(|| {
                seen.push(scope.fork(|| Ok('x')).join()?);
                Ok(())
            });
            Ok((number.join()?, first.join()?))
        });
        assert_eq!((outcome.unwrap(), seen), ((42, "4"), vec!['x']));
    });
}

#[test]
fn the_first_error_is_returned_and_not_the_errors_it_causes() {
    on_both_kinds(|| {
        let drops = Counter::default();
        let outcome = concurrent::scope(|scope| {
            for _ in 0..10 {
                let guard = drops.guard();
                scope.fork(move || Ok((guard, concurrent::sleep(AGES)?)));
            }
            scope.fork(|| fails::<()>("the cause"));
            forever::<io::Result<()>>()
        });
        assert_eq!((outcome.unwrap_err().to_string(), drops.get()), ("the cause".into(), 10));
        assert!(!concurrent::is_cancelled());
    });
}

#[test]
fn a_subtasks_panic_cancels_the_rest_and_is_returned() {
    on_both_kinds(|| {
        let outcome = concurrent::scope(|scope| {
            scope.fork(forever::<Outcome>);
            scope.fork::<_, ()>(|| panic!("oops")).join()
        });
        assert_panicked(outcome, "oops");
    });
}

#[test]
fn an_error_or_panic_of_the_body_cancels_the_subtasks_first() {
    on_both_kinds(|| {
        let drops = Counter::default();
        let run = |end: fn() -> io::Result<()>| {
            concurrent::scope(|scope| {
                let guard = drops.guard();
                scope.fork(move || Ok((guard, forever::<()>())));
                end()
            })
        };
        assert_eq!(run(|| fails("the body")).unwrap_err().to_string(), "the body");
        assert_eq!(panic_of(|| run(|| panic!("the body"))), "the body");
        assert_eq!(drops.get(), 2);
    });
}

#[test]
fn forgetting_a_handle_does_not_let_the_scope_end_early() {
    on_both_kinds(|| {
        let mut written = false;
        let outcome: Outcome = concurrent::scope(|scope| {
            mem::forget(scope.fork(|| {
                thread::sleep(BRIEF);
                written = true;
                Ok(())
            }));
            Ok(())
        });
        assert!(outcome.is_ok() && written);
    });
}

#[test]
fn an_unjoined_result_is_dropped_within_the_scope() {
    on_both_kinds(|| {
        let mut dropped = false;
        let flag = &mut dropped;
        let result = OnDrop(move || {
            thread::sleep(BRIEF);
            *flag = true;
        });
        let outcome: Outcome = concurrent::scope(|scope| {
            scope.fork(|| Ok(result));
            Ok(())
        });
        assert!(outcome.is_ok() && dropped);
    });
}

#[test]
fn cancelling_one_subtask_does_not_fail_the_scope() {
    on_both_kinds(|| {
        let outcome = concurrent::scope(|scope| {
            let unwinds = scope.fork(forever::<Outcome>);
            let returns = scope.fork(|| Ok(concurrent::sleep(AGES)?));
            thread::sleep(BRIEF);
            for subtask in [unwinds, returns] {
                subtask.cancel();
                assert_cancelled(subtask.join());
            }
            scope.fork(|| Ok(7)).join()
        });
        assert_eq!(outcome.unwrap(), 7);
    });
}

#[test]
fn wait_for_all_cancels_nobody_and_loses_no_panic() {
    on_both_kinds(|| {
        let outcome = ScopeBuilder::new().wait_for_all(|scope| {
            let slow = scope.fork(|| Ok(concurrent::sleep(BRIEF)?));
            assert_eq!(scope.fork(|| fails::<()>("no")).join().unwrap_err().to_string(), "no");
            assert!(scope.fork::<_, ()>(|| panic!("joined")).join().is_err());
            slow.join()
        });
        outcome.unwrap();
        let outcome = ScopeBuilder::new().wait_for_all(|scope| {
            scope.fork::<_, ()>(|| panic!("unjoined"));
            Ok(())
        });
        assert_panicked(outcome, "unjoined");
    });
}

#[test]
fn the_first_success_wins_over_failures_and_cancels_the_rest() {
    on_both_kinds(|| {
        let winner = concurrent::first_success(|scope| {
            scope.fork(|| fails("no"));
            scope.fork(|| panic!("oops"));
            scope.fork(forever);
            scope.fork(|| Ok(concurrent::sleep(BRIEF).map(|()| 7)?));
            forever()
        });
        assert_eq!(winner.unwrap(), 7);
    });
}

#[test]
fn first_success_fails_if_nothing_succeeds() {
    on_both_kinds(|| {
        let none = concurrent::first_success(|scope| {
            (0..3).for_each(|_| scope.fork(|| fails::<()>("no")));
            Ok(())
        });
        assert_eq!(none.unwrap_err().to_string(), "no");
        let empty: Outcome = concurrent::first_success(|_| Ok(()));
        assert!(matches!(empty, Err(TaskError::NoSubtasks)));
        assert_timed_out::<()>(ScopeBuilder::new().timeout(BRIEF).first_success(|scope| {
            scope.fork(forever);
            Ok(())
        }));
    });
}

/// Gathers results, blocks while it does so, and panics at 13.
struct Gather<'a>(Vec<u32>, &'a Counter);

impl Policy<u32, TaskError> for Gather<'_> {
    type Output = Vec<u32>;

    fn on_result(&mut self, result: Outcome<u32>) -> ControlFlow<()> {
        thread::yield_now();
        self.0.push(result.unwrap());
        assert!(!self.0.contains(&13), "unlucky");
        self.1.add();
        ControlFlow::Continue(())
    }

    fn finish(mut self) -> Outcome<Vec<u32>> {
        self.0.sort();
        Ok(self.0)
    }

    fn on_timeout(self) -> Outcome<Vec<u32>> {
        self.finish()
    }
}

#[test]
fn a_policy_sees_every_result_and_its_panic_fails_the_scope() {
    on_both_kinds(|| {
        let gather = |numbers: std::ops::Range<u32>| {
            ScopeBuilder::new().with_policy(Gather(Vec::new(), &Counter::default()), |scope| {
                numbers.for_each(|number| scope.fork(move || Ok(number)));
                Ok(())
            })
        };
        assert_eq!(gather(100..200).unwrap(), Vec::from_iter(100..200));
        assert_panicked(gather(0..20), "unlucky");
    });
}

#[test]
fn a_policy_can_make_do_with_the_results_before_the_deadline() {
    within_deadline(|| {
        let seen = Counter::default();
        // A loaded machine may need a longer deadline to get any result in.
        let attempt = |timeout| {
            ScopeBuilder::new().timeout(timeout).with_policy(Gather(Vec::new(), &seen), |scope| {
                scope.fork(|| Ok(1));
                scope.fork(forever);
                Ok(())
            })
        };
        let mut attempts = (0..).map(|doublings| attempt(BRIEF * (1 << doublings)).unwrap());
        assert_eq!(attempts.find(|results| !results.is_empty()).unwrap(), [1]);
        assert_eq!(seen.get(), 1);
    });
}

#[test]
fn a_deadline_reaches_subtasks_while_the_owner_is_busy() {
    on_both_kinds(|| {
        let (deadline, drops) = (Instant::now() + BRIEF, Counter::default());
        assert_timed_out(ScopeBuilder::new().deadline(deadline).all_succeed(|scope| {
            let (sleeper, poller) = (drops.guard(), drops.guard());
            scope.fork(move || Ok((sleeper, forever::<()>())));
            scope.fork(move || {
                while !concurrent::is_cancelled() {}
                Ok(poller)
            });
            drops.reaches(2);
            assert!(Instant::now() >= deadline);
            Ok(())
        }));
    });
}

#[test]
fn a_deadline_fails_the_scope_exactly_when_it_interrupts_something() {
    let with_body = |body: fn()| {
        ScopeBuilder::new().timeout(std::time::Duration::ZERO).all_succeed(|_| {
            body();
            Ok(7)
        })
    };
    on_both_kinds(|| {
        assert_eq!(with_body(|| concurrent::shield(|| thread::sleep(BRIEF))).unwrap(), 7);
        assert_timed_out(with_body(|| _ = concurrent::sleep(AGES)));
        assert_timed_out(with_body(|| while !concurrent::is_cancelled() {}));
        assert_timed_out(with_body(|| _ = concurrent::scope(|_| forever::<Outcome>())));
        assert_timed_out(with_body(|| {
            thread::scope(|s| drop(s.spawn(|| concurrent::sleep(AGES))))
        }));
    });
}

fn nest(depth: usize, leaves: &Counter) -> Outcome {
    if depth == 0 {
        leaves.add();
        return forever();
    }
    ScopeBuilder::new().timeout(AGES).all_succeed(|scope| {
        scope.fork(|| nest(depth - 1, leaves));
        nest(depth - 1, leaves)
    })
}

#[test]
fn cancellation_and_deadlines_flow_down_but_not_up() {
    assert_cancelled(cancelled_in(|| nest(4, &Counter::default())).unwrap());
    on_both_kinds(|| {
        let leaves = Counter::default();
        let outcome: Outcome = concurrent::scope(|scope| {
            scope.fork(|| nest(4, &leaves));
            leaves.reaches(16);
            Err(TaskError::NoSubtasks)
        });
        assert!(matches!(outcome, Err(TaskError::NoSubtasks)));
        let outcome = concurrent::scope(|scope| {
            assert_timed_out(ScopeBuilder::new().timeout(BRIEF).all_succeed(|_| nest(4, &leaves)));
            scope.fork(|| Ok(concurrent::sleep(BRIEF)?)).join()
        });
        assert!(matches!(outcome, Outcome::Ok(())));
    });
}

#[test]
fn a_scope_opened_after_a_cancellation_starts_nothing() {
    let outcome = cancelled_in(|| {
        concurrent::sleep(AGES).unwrap_err();
        concurrent::scope(|scope| scope.fork::<_, ()>(|| panic!("it ran")).join())
    });
    assert_cancelled(outcome.unwrap());
}

#[test]
fn a_subtask_that_cannot_start_fails_the_scope() {
    within_deadline(|| {
        let builder = ScopeBuilder::new().stack_size(1 << 60);
        let joined: Outcome = builder.clone().wait_for_all(|scope| scope.fork(|| Ok(())).join());
        let raced: Outcome = builder.first_success(|scope| {
            scope.fork(|| Ok(()));
            Ok(())
        });
        assert!(matches!(
            [joined, raced],
            [Err(TaskError::NotStarted(_)), Err(TaskError::NotStarted(_))]
        ));
    });
}

#[test]
fn a_crowd_and_a_long_chain_are_cancelled() {
    fn chain(length: usize, links: &Counter) -> Outcome {
        links.add();
        if length == 1 {
            return forever();
        }
        concurrent::scope(|scope| scope.fork(|| chain(length - 1, links)).join())
    }

    isolated(&[], || {
        if !threads_are_virtual() {
            return;
        }
        let (started, drops) = (Counter::default(), Counter::default());
        let outcome: Outcome = concurrent::scope(|scope| {
            for _ in 0..10_000 {
                scope.fork(|| Ok((drops.guard(), started.add(), forever::<()>())));
            }
            scope.fork(|| chain(10_000, &started));
            started.reaches(20_000);
            Err(TaskError::Cancelled)
        });
        assert_cancelled(outcome);
        assert_eq!(drops.get(), 10_000);
    });
}

/// The types are in signatures, where their lifetimes are `'static` and cannot be inferred away.
#[test]
fn subtasks_borrow_whatever_lifetimes_their_results_and_policies_have() {
    type Boxed = Box<dyn Error + Send + Sync>;

    struct Named<'a>(&'a str);

    impl<'a> Policy<usize, Boxed> for Named<'a> {
        type Output = &'a str;

        fn on_result(&mut self, _: Result<usize, Boxed>) -> ControlFlow<()> {
            ControlFlow::Continue(())
        }

        fn finish(self) -> Result<&'a str, Boxed> {
            Ok(self.0)
        }
    }

    fn fork_in<'scope, E: From<TaskError> + Send>(
        scope: &'scope concurrent::Scope<'scope, '_, E>,
        text: &'scope str,
    ) -> Result<usize, E> {
        scope.fork(|| Ok(text.len())).join()
    }

    fn with_handles(text: &str) -> Result<[usize; 3], Boxed> {
        let local = text.to_owned();
        Ok([
            concurrent::scope::<_, _, Boxed>(|scope| scope.fork(|| Ok(local.parse()?)).join())?,
            ScopeBuilder::new().all_succeed::<_, _, Boxed>(|scope| fork_in(scope, &local))?,
            ScopeBuilder::new().wait_for_all::<_, _, Boxed>(|scope| {
                scope.fork(|| scope.fork(|| Ok(text.parse()?)).join()).join()
            })?,
        ])
    }

    fn first(text: &str) -> Result<Box<dyn ToString + Send>, Boxed> {
        concurrent::first_success(|scope| {
            scope.fork(|| Ok(Box::new(text.parse::<u8>()?) as _));
            Ok(())
        })
    }

    fn with_policy(policy: Named<'static>, text: &str) -> Result<&'static str, Boxed> {
        ScopeBuilder::new().with_policy(policy, |scope| {
            scope.fork(|| Ok(text.parse()?));
            Ok(())
        })
    }

    on_both_kinds(|| {
        let text = String::from("41");
        assert_eq!(with_handles(&text).unwrap(), [41, 2, 41]);
        assert_eq!(first(&text).unwrap().to_string(), "41");
        assert_eq!(with_policy(Named("named"), &text).unwrap(), "named");
    });
}
