use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc::TryRecvError;
use std::time::Instant;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Release};

use super::parties::{cancelled, explore};
use crate::sync::ends::{self, ReceivingEnd, SendingEnd};
use crate::sync::raw::channel::{Channel, Miss, Shape};
use crate::sync::raw::queue::Queue;

/// Blocks of two slots, so that a few messages cross several.
fn chain<T>(bound: Option<usize>) -> Channel<T> {
    Channel::Buffered(Queue::new(bound, Shape::chain(2)))
}

/// Only one party of each model receives.
fn receive<T>(channel: &Channel<T>, deadline: Option<Instant>) -> Result<T, Miss> {
    // SAFETY: see above.
    unsafe { channel.receive(|| deadline) }
}

fn try_receive<T>(channel: &Channel<T>) -> Result<T, TryRecvError> {
    // SAFETY: as for `receive`.
    unsafe { channel.try_receive() }
}

fn send<const FROM: u32, const TO: u32>(channel: &Channel<u32>) {
    (FROM..=TO).for_each(|message| channel.send(message).unwrap());
}

fn is_empty(channel: &Channel<u32>) {
    assert_eq!(try_receive(channel), Err(TryRecvError::Empty));
}

/// Receives 1 to `LAST`, where one sender has sent the last and another the rest.
fn receive_all<const LAST: u32>(channel: &Channel<u32>) {
    let mut received: Vec<_> = (0..LAST).map(|_| receive(channel, None).unwrap()).collect();
    received.sort_by_key(|&message| message == LAST);
    assert!(received.into_iter().eq(1..=LAST));
}

#[test]
fn two_senders_race_across_the_end_of_a_block() {
    explore(|| chain(None), [send::<1, 2>, send::<3, 3>], receive_all::<3>);
}

#[test]
fn two_senders_race_for_a_parked_receiver() {
    explore(|| chain(None), [receive_all::<2>, send::<1, 1>, send::<2, 2>], is_empty);
}

#[test]
fn blocks_are_reused_under_a_bound() {
    // Leaves the next message at the start of a block, and the first block spare.
    let make = || {
        let channel = chain(Some(2));
        for _ in 0..4 {
            send::<0, 0>(&channel);
            assert_eq!(try_receive(&channel), Ok(0));
        }
        channel
    };
    explore(make, [receive_all::<3>, send::<1, 3>], is_empty);
}

#[test]
#[ignore = "slow: `.ci/steps/slow_models` runs it"]
fn senders_take_turns_at_a_ring_of_one() {
    explore(|| Channel::new(Some(1)), [send::<1, 1>, send::<2, 2>, receive_all::<2>], is_empty);
}

#[test]
fn senders_take_turns_at_a_rendezvous() {
    explore(|| Channel::new(Some(0)), [send::<1, 1>, send::<2, 2>, receive_all::<2>], is_empty);
}

fn full<const BOUND: usize>() -> Channel<u32> {
    let channel = Channel::new(Some(BOUND));
    (0..BOUND).for_each(|_| channel.send(0).unwrap());
    channel
}

#[test]
fn a_woken_sender_passes_its_turn_when_the_receiver_stops() {
    let drain = |channel: &_| (0..2).for_each(|_| assert_eq!(receive(channel, None), Ok(0)));
    explore(full::<2>, [send::<1, 1>, send::<2, 2>, drain], receive_all::<2>);
}

#[test]
fn a_cancelled_sender_either_delivers_its_message_or_keeps_it() {
    /// The channel, and how many of the cancelled sender's messages should still be in it.
    type Shared = (Channel<u32>, Cell<u32>);
    fn send_cancelled((channel, owed): &Shared) {
        match cancelled(|| channel.send(1)) {
            Ok(()) => owed.set(owed.get().wrapping_add(1)),
            Err(unsent) => assert_eq!(unsent.0, 1),
        }
    }
    fn receive_once((channel, owed): &Shared) {
        let message = try_receive(channel).unwrap_or(0);
        owed.set(owed.get().wrapping_sub(message));
    }
    for make in [full::<0>, full::<1>] {
        let parties = [send_cancelled, receive_once];
        explore(
            move || (make(), Cell::new(0)),
            parties,
            |(channel, owed)| {
                assert_eq!(try_receive(channel).unwrap_or(0), owed.get());
            },
        );
    }
}

#[test]
fn a_timeout_or_a_cancellation_that_races_a_message_loses_nothing() {
    fn timed(channel: &Channel<u32>) {
        let first = receive(channel, Some(Instant::now()));
        assert_eq!(first.or_else(|_| receive(channel, None)), Ok(1));
    }
    fn interrupted(channel: &Channel<u32>) {
        let first = cancelled(|| receive(channel, None));
        assert_eq!(first.or_else(|_| receive(channel, None)), Ok(1));
    }
    for bound in [None, Some(0), Some(1)] {
        explore(move || Channel::new(bound), [timed, send::<1, 1>], is_empty);
        explore(move || Channel::new(bound), [interrupted, send::<1, 1>], is_empty);
    }
}

#[test]
fn a_finished_send_is_not_hidden_behind_an_unfinished_one() {
    let send_and_tell = |(channel, told): &(Channel<u32>, AtomicBool)| {
        send::<2, 2>(channel);
        told.store(true, Release);
    };
    explore(
        || (Channel::new(Some(2)), AtomicBool::new(false)),
        [
            |it: &(_, _)| send::<1, 1>(&it.0),
            send_and_tell,
            |(channel, told)| {
                assert!(!told.load(Acquire) || try_receive(channel).is_ok());
            },
        ],
        |_| {},
    );
}

/// Each party takes its end out, and so drops it. The messages are clones of `token`.
struct Ends {
    sending: [Cell<Option<SendingEnd<Rc<()>>>>; 2],
    receiving: Cell<Option<ReceivingEnd<Rc<()>>>>,
    token: Rc<()>,
}

fn explore_closing(receiver: fn(&Ends)) {
    fn send_once<const INDEX: usize>(ends: &Ends) {
        let _ = ends.sending[INDEX].take().unwrap().send(ends.token.clone());
    }
    for bound in [None, Some(0), Some(1)] {
        let make = move || {
            let (sending, receiving) =
                ends::split(if bound.is_some() { Channel::new(bound) } else { chain(None) });
            let sending = [sending.clone(), sending].map(|end| Cell::new(Some(end)));
            Ends { sending, receiving: Cell::new(Some(receiving)), token: Rc::new(()) }
        };
        let send_twice = |ends: &Ends| {
            send_once::<0>(ends);
            send_once::<1>(ends);
        };
        explore(make, [send_twice, receiver], |ends| {
            assert_eq!(Rc::strong_count(&ends.token), 1, "a message leaked");
        });
    }
}

#[test]
fn the_receiver_gets_every_message_before_the_end() {
    explore_closing(|ends| {
        let end = ends.receiving.take().unwrap();
        assert_eq!(std::iter::from_fn(|| receive(&end, None).ok()).count(), 2);
    });
}

#[test]
fn dropping_the_receiver_frees_senders_and_messages() {
    explore_closing(|ends| drop(ends.receiving.take()));
}
