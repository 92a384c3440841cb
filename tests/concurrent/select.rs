//! Selects over channels.

use std::assert_matches;
use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

use vstd::concurrent::{self, Executor, ScopeBuilder, Select, TaskError};
use vstd::sync::Arc;
use vstd::sync::mpsc::{self, RecvError, SendError, TryRecvError, TrySendError};
use vstd::{select, thread};

use crate::support::{AGES, BRIEF, Outcome, on_both_kinds};

/// A rendezvous, a ring, and a chain of blocks.
const BOUNDS: [usize; 4] = [0, 1, 5, 1 << 30];

#[test]
fn arms_may_be_written_as_in_a_match() {
    fn early() -> Option<u8> {
        let (sender, mut receiver) = mpsc::channel();
        let (sender, mut count) = (Arc::new(sender), 0);
        loop {
            select! {
                send(sender, count + 1,) -> sent => { sent.ok()? }
                default() => continue,
            }
            count = select!(recv(&receiver) -> number => number.ok()?);
            select! {
                default => if count == 3 { break },
                recv(receiver) -> _ => {
                    receiver = mpsc::channel().1;
                },
            }
        }
        select! { default(BRIEF) => Some(count) }
    }
    on_both_kinds(|| assert_eq!(early(), Some(3)));
}

#[test]
fn a_message_stays_with_its_owner_unless_its_arm_happens() {
    on_both_kinds(|| {
        for bound in [0, 1] {
            let ((full, receiver), (_open, quiet)) =
                (mpsc::sync_channel(bound), mpsc::channel::<u8>());
            (0..bound).for_each(|_| full.send(String::new()).unwrap());
            let (message, start) = (String::from("mine"), Instant::now());
            let kept = select! {
                send(full, message) -> _ => unreachable!(),
                recv(quiet) -> _ => unreachable!(),
                default(BRIEF) => message,
            };
            assert!(start.elapsed() >= BRIEF);
            drop(receiver);
            select! { send(full, kept) -> sent => assert_eq!(sent, Err(SendError("mine".into()))) }
        }
    });
}

#[test]
fn the_end_of_a_channel_ends_the_wait() {
    on_both_kinds(|| {
        for bound in BOUNDS {
            let ((sender, receiver), (_open, quiet)) =
                (mpsc::sync_channel::<u8>(bound), mpsc::channel::<u8>());
            thread::spawn(move || (thread::sleep(BRIEF), drop(sender)));
            select! {
                recv(quiet) -> _ => unreachable!(),
                recv(receiver) -> message => assert_eq!(message, Err(RecvError)),
            }
        }
        for bound in [0, 1] {
            let (sender, receiver) = mpsc::sync_channel(bound);
            (0..bound).for_each(|_| sender.send(0).unwrap());
            thread::spawn(move || (thread::sleep(BRIEF), drop(receiver)));
            select! { send(sender, 7) -> sent => assert_eq!(sent, Err(SendError(7))) }
        }
    });
}

#[test]
fn ready_arms_are_chosen_alike_wherever_they_stand() {
    on_both_kinds(|| {
        let (closed, (_open, quiet)) = (mpsc::channel::<u8>().1, mpsc::channel::<u8>());
        let choose = |closed: &mpsc::Receiver<u8>, quiet: &mpsc::Receiver<u8>| {
            select! {
                recv(closed) -> _ => 0,
                recv(closed) -> _ => 1,
                recv(quiet) -> _ => unreachable!(),
                recv(quiet) -> _ => unreachable!(),
                recv(closed) -> _ => 2,
            }
        };
        let mut counts = [0_u32; 3];
        (0..9000).for_each(|_| counts[choose(&closed, &quiet)] += 1);
        assert!(counts.iter().all(|count| count.abs_diff(3000) < 400), "{counts:?}");

        let first_choice = move || {
            let (closed, (_open, quiet)) = (mpsc::channel().1, mpsc::channel());
            choose(&closed, &quiet)
        };
        let mut counts = [0_u32; 3];
        (0..900).for_each(|_| counts[thread::spawn(first_choice).join().unwrap()] += 1);
        assert!(counts.iter().all(|count| count.abs_diff(300) < 120), "{counts:?}");
    });
}

#[test]
fn a_select_does_not_meet_itself() {
    on_both_kinds(|| {
        let (sender, receiver) = mpsc::sync_channel(0);
        let other = sender.clone();
        thread::spawn(move || (thread::sleep(BRIEF), other.send(1)));
        for expected in [Some(Ok(1)), None] {
            let got = select! {
                send(sender, 2) -> _ => unreachable!(),
                recv(receiver) -> message => Some(message),
                recv(receiver) -> message => Some(message),
                default(if expected.is_some() { AGES } else { BRIEF }) => None,
            };
            assert_eq!(got, expected);
        }
    });
}

#[test]
fn a_call_that_cannot_wait_meets_a_select() {
    on_both_kinds(|| {
        let ((ask, asked), (answer, answered)) = (mpsc::sync_channel(0), mpsc::sync_channel(0));
        thread::spawn(move || {
            select! {
                recv(asked) -> number => select! { send(answer, 2 * number.unwrap()) -> sent => sent },
            }
        });
        while ask.try_send(21) == Err(TrySendError::Full(21)) {
            thread::yield_now();
        }
        let mut attempts = std::iter::repeat_with(|| (thread::yield_now(), answered.try_recv()).1);
        assert_eq!(attempts.find(|it| *it != Err(TryRecvError::Empty)), Some(Ok(42)));
    });
}

#[test]
fn no_message_is_lost_or_doubled_among_selects_and_plain_calls() {
    const SENDERS: usize = 6;
    const EACH: usize = 1500;
    let impatience = |number: usize| std::time::Duration::from_micros(number as u64 % 40);
    on_both_kinds(|| {
        for (first, second) in [(0, 0), (0, 1), (1, 5), (1 << 30, 0)] {
            let [(a, from_a), (b, from_b), (c, from_c)] =
                [first, second, 0].map(mpsc::sync_channel);
            let send = move |index: usize| {
                for number in index * EACH..(index + 1) * EACH {
                    let mut is_sent =
                        index.is_multiple_of(3) && [&a, &b, &c][number % 3].send(number).is_ok();
                    while !is_sent {
                        is_sent = select! {
                            send(a, number) -> sent => sent.is_ok(),
                            send(b, number) -> sent => sent.is_ok(),
                            send(c, number) -> sent => sent.is_ok(),
                            default(impatience(number)) => false,
                        };
                    }
                }
            };
            for index in 0..SENDERS {
                let (builder, send) = (thread::Builder::new(), send.clone());
                if index < 2 { builder.platform() } else { builder }
                    .spawn(move || send(index))
                    .unwrap();
            }
            drop(send);
            let plain = thread::spawn(move || Vec::from_iter(from_c));
            let (receivers, mut select, mut all) = ([from_a, from_b], Select::new(), Vec::new());
            receivers.iter().for_each(|receiver| _ = select.recv(receiver));
            while !select.is_empty() {
                let Some(selected) = select.select_timeout(impatience(all.len())) else { continue };
                let index = selected.index();
                selected
                    .recv(&receivers[index])
                    .map_or_else(|_| select.remove(index), |it| all.push(it));
            }
            all.extend(plain.join().unwrap());
            all.sort_unstable();
            assert!(all.into_iter().eq(0..SENDERS * EACH));
        }
    });
}

#[test]
fn an_arm_that_is_not_completed_moves_nothing() {
    on_both_kinds(|| {
        for bound in BOUNDS {
            let (sender, receiver) = mpsc::sync_channel(bound);
            let receiving = thread::spawn(move || Vec::from_iter(receiver));
            for number in 0..100 {
                let broken = || -> u8 { panic::resume_unwind(Box::new(())) };
                panic::catch_unwind(|| select! { send(sender, broken()) -> _ => () }).unwrap_err();
                select! { send(sender, number) -> sent => sent.unwrap() }
            }
            drop(sender);
            assert!(receiving.join().unwrap().into_iter().eq(0..100));

            let (sender, receiver) = mpsc::sync_channel(bound);
            thread::spawn(move || sender.send(7));
            let mut select = Select::new();
            select.recv(&receiver);
            drop(select.select());
            assert_eq!(select.select().recv(&receiver), Ok(7));
        }
    });
}

#[test]
fn a_message_that_is_being_made_has_room_and_holds_up_nobody() {
    on_both_kinds(|| {
        let (sender, receiver) = mpsc::sync_channel(2);
        let mut select = Select::new();
        select.send(&sender);
        (0..100).for_each(|_| drop(select.select()));
        let make = || {
            assert_eq!(receiver.recv_timeout(BRIEF), Err(mpsc::RecvTimeoutError::Timeout));
            assert_eq!([1, 2].map(|it| sender.try_send(it)), [Ok(()), Err(TrySendError::Full(2))]);
            3
        };
        select! { send(sender, make()) -> sent => sent.unwrap() }
        assert_eq!(Vec::from_iter(receiver.try_iter()), [1, 3]);

        let (jobs, _open) = mpsc::channel::<Box<dyn Fn(&str) -> usize>>();
        select! { send(jobs, Box::new(|text| text.len())) -> sent => assert!(sent.is_ok()) }
    });
}

#[test]
fn a_select_goes_on_when_its_partner_fails_to_make_a_message() {
    on_both_kinds(|| {
        let (sender, receiver) = mpsc::sync_channel::<u8>(0);
        let theirs = sender.clone();
        let failing = thread::spawn(move || select! { send(theirs, None?) -> sent => sent.ok() });
        while !failing.is_finished() {
            select! { recv(receiver) -> _ => unreachable!(), default => thread::yield_now() }
        }
    });
}

#[test]
fn misuse_of_a_set_is_named() {
    on_both_kinds(|| {
        let ((sender, receiver), other) = (mpsc::sync_channel::<u8>(1), mpsc::sync_channel(1).0);
        let mut select = Select::new();
        let complaint = |misuse: &dyn Fn(&mut Select<'_>)| {
            let mut select = select.clone();
            let payload =
                panic::catch_unwind(AssertUnwindSafe(|| misuse(&mut select))).unwrap_err();
            payload
                .downcast::<String>()
                .map_or_else(|it| it.downcast::<&str>().unwrap().to_string(), |it| *it)
        };
        assert!(complaint(&|it| drop(it.select())).contains("no operations"));
        assert!(complaint(&|it| it.remove(3)).contains("no operation 3"));
        select.send(&sender);
        for misuse in [0, 1] {
            let selected = select.try_select().unwrap();
            let wrongly = || {
                if misuse == 0 {
                    _ = selected.send(&other, 1)
                } else {
                    _ = selected.recv(&receiver)
                }
            };
            panic::catch_unwind(AssertUnwindSafe(wrongly)).unwrap_err();
            assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
        }
    });
}

#[test]
fn a_cancellation_takes_no_message() {
    on_both_kinds(|| {
        for (round, bound) in BOUNDS.into_iter().cycle().take(400).enumerate() {
            let ((sender, receiver), (_open, quiet)) =
                (mpsc::sync_channel(bound), mpsc::channel::<()>());
            let (executor, (give_back, given)) = (Executor::new(), mpsc::channel());
            let held = std::mem::DropGuard::new(receiver, move |it| give_back.send(it).unwrap());
            let task = executor.submit(move || {
                select! {
                    recv(held) -> message => message.unwrap(),
                    recv(quiet) -> _ => unreachable!(),
                }
            });
            thread::spawn(move || sender.send(round));
            (0..round % 7).for_each(|_| thread::yield_now());
            task.cancel();
            let (taken, receiver) = (task.join().ok(), given.recv().unwrap());
            assert_eq!(Vec::from_iter(taken.into_iter().chain(receiver)), [round]);
        }
    });
}

#[test]
fn a_deadline_ends_a_select_by_unwinding_and_then_through_its_first_arm() {
    on_both_kinds(|| {
        let ((full, _open), (_also_open, quiet)) = (mpsc::sync_channel(0), mpsc::channel::<u8>());
        let outcome: Outcome = ScopeBuilder::new().timeout(BRIEF).all_succeed(|_| {
            let wait =
                || select! { send(full, 1) -> sent => sent, recv(quiet) -> _ => unreachable!() };
            assert!(panic::catch_unwind(wait).unwrap_err().is::<concurrent::Cancelled>());
            assert_eq!(wait(), Err(SendError(1)));
            Ok(())
        });
        assert_matches!(outcome, Err(TaskError::TimedOut));
    });
}
