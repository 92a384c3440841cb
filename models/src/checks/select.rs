//! A select takes exactly one arm, and no message or wake is lost or doubled.

use std::sync::mpsc::TryRecvError;
use std::time::Instant;

use super::parties::{explore, explore_with};
use crate::rt::wait::bell::Bell;
use crate::rt::{Reason, Wait, Wake};
use crate::sync::raw::channel::Channel;
use crate::sync::raw::select::{self, Arm, Reservation};

type Pair = [Channel<u32>; 2];

fn pair<const FIRST: usize, const SECOND: usize>() -> Pair {
    [FIRST, SECOND].map(|bound| Channel::new(Some(bound)))
}

fn receiving(channel: &Channel<u32>) -> Arm<'_> {
    // SAFETY: only one party of each model receives on a channel.
    unsafe { Arm::receive(channel) }
}

fn receive(channel: &Channel<u32>) -> u32 {
    // SAFETY: as above.
    unsafe { channel.receive(|| None) }.unwrap()
}

fn are_empty(pair: &Pair) {
    // SAFETY: as above.
    let left = pair.each_ref().map(|it| unsafe { it.try_receive() });
    assert_eq!(left, [Err(TryRecvError::Empty); 2]);
}

fn choose<'a>(arms: [Arm<'a>; 2], deadline: Option<Instant>) -> Option<(usize, Reservation<'a>)> {
    let look = || arms.iter().enumerate().find_map(|(index, arm)| Some((index, arm.reserve()?)));
    let terms = Wait::new(Reason::Park).until(deadline);
    for round in 0.. {
        if let Some(chosen) = look() {
            return Some(chosen);
        }
        // Two selects can give way to each other any number of times, which shows nothing new.
        if round > 1 {
            loom::skip_branch();
            loom::thread::yield_now();
        }
        let arms = arms.into_iter().enumerate();
        match Bell::with(None, |bell| select::wait(arms, bell, || select::sleep(bell, terms))) {
            (Wake::Woken, None) => {}
            (_, chosen) => return chosen,
        }
    }
    None
}

fn receive_either(pair: &Pair, deadline: Option<Instant>) -> Option<u32> {
    let (index, reservation) = choose(pair.each_ref().map(receiving), deadline)?;
    Some(reservation.receive(&pair[index]).unwrap_or_else(|| receive(&pair[index])))
}

fn receive_both(pair: &Pair) {
    assert_eq!(receive_either(pair, None).unwrap() + receive_either(pair, None).unwrap(), 3);
}

fn send<const INDEX: usize>(pair: &Pair) {
    pair[INDEX].send(1 << INDEX).unwrap();
}

fn send_either(pair: &Pair) {
    let (index, reservation) = choose(pair.each_ref().map(Arm::send), None).unwrap();
    assert_eq!(reservation.send(&pair[index], 1), None);
}

#[test]
fn two_senders_race_for_a_select() {
    explore_with(1, pair::<1, 1>, [receive_both, send::<0>, send::<1>], are_empty);
}

#[test]
fn only_one_rendezvous_chooses_its_arm() {
    explore_with(1, pair::<0, 0>, [receive_both, send::<0>, send::<1>], are_empty);
}

#[test]
fn a_select_hears_of_one_message() {
    for make in [pair::<1, 1>, pair::<0, 0>] {
        explore(
            make,
            [|pair| assert_eq!(receive_either(pair, None), Some(2)), send::<1>],
            are_empty,
        );
    }
}

#[test]
fn two_selects_meet() {
    explore(
        pair::<0, 0>,
        [send_either, |pair| assert_eq!(receive_either(pair, None), Some(1))],
        are_empty,
    );
}

#[test]
fn a_timeout_loses_no_message() {
    let patient_at_last = |pair: &Pair| {
        let early = receive_either(pair, Some(Instant::now()));
        assert_eq!(early.unwrap_or_else(|| receive(&pair[0])), 1);
    };
    explore(pair::<0, 1>, [patient_at_last, send::<0>], are_empty);
    explore(pair::<1, 0>, [patient_at_last, send::<0>], are_empty);
}

#[test]
fn a_select_passes_on_the_turn_that_it_does_not_use() {
    let full = || {
        let pair = pair::<1, 1>();
        send::<0>(&pair);
        send::<1>(&pair);
        pair
    };
    let give_up = |pair: &Pair| drop(choose(pair.each_ref().map(Arm::send), Some(Instant::now())));
    explore_with(
        1,
        full,
        [give_up, send::<0>, |pair| assert_eq!(receive(&pair[0]) + receive(&pair[0]), 2)],
        |_| (),
    );
}

#[test]
#[ignore = "slow: `.ci/steps/slow_models` runs it"]
fn a_booking_keeps_its_room_from_a_sender_that_waits() {
    let drop_arm = |pair: &Pair| drop(Arm::send(&pair[0]).reserve());
    explore(pair::<1, 1>, [drop_arm, send::<0>], |pair| assert_eq!(receive(&pair[0]), 1));
    let use_arm = |pair: &Pair| {
        let (_, reservation) = choose([Arm::send(&pair[0]); 2], None).unwrap();
        assert_eq!(reservation.send(&pair[0], 2), None);
    };
    let receive_two = |pair: &Pair| assert_eq!(receive(&pair[0]) + receive(&pair[0]), 3);
    explore_with(1, pair::<1, 1>, [use_arm, send::<0>, receive_two], are_empty);
}

#[test]
fn an_arm_that_is_dropped_moves_nothing() {
    let drop_and_send = |pair: &Pair| {
        drop(choose([Arm::send(&pair[0]); 2], None));
        send::<0>(pair);
    };
    for make in [pair::<0, 0>, pair::<1, 1>] {
        explore(make, [drop_and_send, |pair| assert_eq!(receive(&pair[0]), 1)], are_empty);
    }
}
