//! Races between cancellation, timeouts and completion.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use vstd::concurrent::{self, Cancelled, Executor, ScopeBuilder, ScopedValue, TaskError};
use vstd::os::unix::net::UnixStream;
use vstd::sync::{Arc, Semaphore};
use vstd::thread;

use crate::dice::{Dice, Token, unwind};
use crate::{channels, sockets};

/// Runs `job`, which a deadline or a `cancel` may cut short at any point.
fn harass(dice: &Dice, job: impl FnOnce(&Dice) + Send) {
    let ended: Result<(), TaskError> = match dice.below(3) {
        0 => ScopeBuilder::new().timeout(dice.moment()).all_succeed(|_| {
            job(dice);
            Ok(())
        }),
        way => {
            let timeout = if way == 1 { dice.moment() } else { std::time::Duration::MAX };
            ScopeBuilder::new().timeout(timeout).wait_for_all(|scope| {
                let own = dice.fork();
                let subtask = scope.fork(move || {
                    job(&own);
                    Ok(())
                });
                thread::sleep(dice.moment());
                subtask.cancel();
                subtask.join()
            })
        }
    };
    assert!(!matches!(ended, Err(TaskError::Panicked(_))), "{ended:?}");
    assert!(!concurrent::is_cancelled(), "a cancellation outlived its scope");
}

/// Counts `amount` in `gauge` while it lives, and checks that the count stays within `limit`.
struct Usage<'a>(&'a AtomicUsize, usize);

impl Usage<'_> {
    fn new(gauge: &AtomicUsize, amount: usize, limit: usize) -> Usage<'_> {
        assert!(gauge.fetch_add(amount, SeqCst) + amount <= limit, "the limit was passed");
        Usage(gauge, amount)
    }
}

impl Drop for Usage<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, SeqCst);
    }
}

pub fn permits(dice: &Dice) {
    let total = 1 + dice.below(4);
    let (semaphore, held) = (Semaphore::new(total), AtomicUsize::new(0));
    let borrow = |dice: &Dice| {
        let wanted = 1 + dice.below(total);
        let permit = match dice.below(3) {
            0 => semaphore.try_acquire_many(wanted),
            1 => semaphore.acquire_many_timeout(wanted, dice.moment()),
            _ => Some(semaphore.acquire_many(wanted)),
        };
        if permit.is_some() {
            let _usage = Usage::new(&held, wanted, total);
            thread::sleep(dice.moment());
        }
    };
    dice.crowd(2 + dice.below(8), |dice, _| {
        (0..8).for_each(|_| if dice.one_in(3) { borrow(dice) } else { harass(dice, borrow) });
    });
    assert_eq!(semaphore.available_permits(), total);
}

/// Exactly the messages whose `send` succeeded arrive, though both sides are interrupted.
pub fn messages(dice: &Dice) {
    let (sender, mut receiver) = channels::any_channel(dice);
    let (mut sent, mut received, mut open) = (Vec::new(), Vec::new(), true);
    thread::scope(|scope| {
        dice.spawn_in(scope, |dice| {
            let sender = sender;
            for number in 0..20 {
                harass(dice, |dice| sent.extend(sender.send(dice, number).then_some(number)));
            }
        });
        while open {
            let (receiver, received, open) = (&mut receiver, &mut received, &mut open);
            harass(dice, move |dice| match channels::receive(dice, receiver) {
                Some(number) => received.push(number),
                None => *open = false,
            });
        }
    });
    assert_eq!(sent, received);
}

pub fn bytes(dice: &Dice) {
    let ((writer, mut reader), sent) = (UnixStream::pair().unwrap(), sockets::payload(dice));
    let (mut received, mut open) = (Vec::new(), true);
    thread::scope(|scope| {
        dice.spawn_in(scope, |dice| sockets::send(dice, writer, &sent));
        while open {
            harass(dice, |_| match reader.read_to_end(&mut received) {
                Ok(_) => open = false,
                Err(error) => assert!(Cancelled::caused(&error), "{error}"),
            });
        }
    });
    assert!(sent == received, "the bytes differ");
}

static DEPTH: ScopedValue<usize> = ScopedValue::new();

/// Succeeds, fails, panics or opens another scope. `running` counts the calls in progress.
fn branch(dice: &Dice, token: &Token, running: &AtomicUsize) -> io::Result<Token> {
    let (_usage, depth) = (Usage::new(running, 1, usize::MAX), DEPTH.get().unwrap());
    dice.dawdle();
    if depth == 0 {
        return match dice.below(8) {
            0 => Err(io::Error::other("on purpose")),
            1 => unwind(),
            _ => concurrent::sleep(dice.moment()).map(|()| token.clone()).map_err(Into::into),
        };
    }
    let (builder, children) = (ScopeBuilder::new().timeout(dice.moment() * 8), AtomicUsize::new(0));
    let subtasks = (0..1 + dice.below(4)).map(|_| {
        let (dice, children) = (dice.fork(), &children);
        move || branch(&dice, token, children)
    });
    let result = DEPTH.bind(&(depth - 1), || match dice.below(3) {
        0 => builder.first_success(|scope| {
            subtasks.for_each(|subtask| scope.fork(subtask));
            Ok(())
        }),
        1 => builder.all_succeed(|scope| {
            subtasks.map(|subtask| scope.fork(subtask)).last().unwrap().join()
        }),
        _ => builder.wait_for_all(|scope| {
            subtasks.map(|subtask| scope.fork(subtask)).last().unwrap().join()
        }),
    });
    assert_eq!(children.load(SeqCst), 0, "a subtask outlived its scope");
    result
}

pub fn nested_scopes(dice: &Dice) {
    let (token, running) = (Token::default(), AtomicUsize::new(0));
    drop(DEPTH.bind(&3, || branch(dice, &token, &running)));
    token.assert_last();
}

pub fn executor(dice: &Dice) {
    let (limit, token, running) =
        (1 + dice.below(6), Token::default(), Arc::new(AtomicUsize::new(0)));
    let executor = Executor::builder().limit(limit).build();
    let tasks = (0..20).map(|number| {
        let (own, token, running) = (dice.fork(), token.clone(), running.clone());
        let task = executor.submit(move || {
            let _usage = Usage::new(&running, 1, limit);
            thread::sleep(own.moment());
            (number, token)
        });
        dice.dawdle();
        let cancelled = dice.one_in(3);
        if cancelled {
            task.cancel();
        }
        (number, cancelled, task)
    });
    for (number, cancelled, task) in Vec::from_iter(tasks).into_iter().filter(|_| !dice.one_in(4)) {
        match task.join_timeout(dice.moment()).unwrap_or_else(|task| task.join()) {
            Ok((result, _)) => assert_eq!(result, number),
            Err(error) => assert!(cancelled && matches!(error, TaskError::Cancelled), "{error}"),
        }
    }
    executor.close().unwrap();
    token.assert_last();
}
