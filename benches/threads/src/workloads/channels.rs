//! Messages and wake-ups between threads.

use super::basic::{join, start, total};
use crate::rt::sync::mpsc::{self, Receiver};
use crate::rt::thread;
use harness::{Job, NEVER};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

pub fn ping_pong(_: Job, repeats: u64) -> u64 {
    round_trips(repeats, |receiver| receiver.recv().ok())
}

pub fn timed_recv(job: Job, repeats: u64) -> u64 {
    total(start(job, move || round_trips(repeats, |receiver| receiver.recv_timeout(NEVER).ok())))
}

fn round_trips(
    repeats: u64,
    receive: impl Fn(&Receiver<u64>) -> Option<u64> + Copy + Send + 'static,
) -> u64 {
    let (ping, pings) = mpsc::channel();
    let (pong, pongs) = mpsc::channel();
    let partner = thread::spawn(move || {
        while let Some(number) = receive(&pings) {
            pong.send(number).unwrap();
        }
    });
    let round_trip = move |number| {
        ping.send(number).unwrap();
        receive(&pongs).unwrap()
    };
    let sum = (1..=repeats).map(round_trip).sum();
    partner.join().unwrap();
    sum
}

/// `size` is the capacity; zero makes a rendezvous.
pub fn bounded(job: Job, repeats: u64) -> u64 {
    let (sender, receiver) = mpsc::sync_channel(job.size);
    let producers = start(job, move || (1..=repeats).for_each(|n| sender.send(n).unwrap()));
    let sum = receiver.iter().sum();
    join(producers);
    sum
}

/// The calling thread deals messages out to the job's threads.
pub fn send(job: Job, repeats: u64) -> u64 {
    let consumer = |_| {
        let (sender, receiver) = mpsc::channel();
        (sender, thread::spawn(move || receiver.iter().sum()))
    };
    let (senders, consumers): (Vec<_>, _) = (0..job.threads).map(consumer).unzip();
    for number in 1..=repeats {
        senders.iter().for_each(|sender| sender.send(number).unwrap());
    }
    drop(senders);
    total(consumers)
}

/// Round trips by `park` and `unpark`. The caller sets the odd turns and its partner the even ones.
pub fn park(_: Job, repeats: u64) -> u64 {
    fn await_turn(turn: &AtomicU64, wanted: u64) {
        while turn.load(Acquire) != wanted {
            thread::park();
        }
    }
    let turn = Arc::new(AtomicU64::new(0));
    let (introduce, introduction) = mpsc::channel();
    let (caller, shared) = (thread::current(), turn.clone());
    let answers = thread::spawn(move || {
        introduce.send(thread::current()).unwrap();
        let answer = |number: &u64| {
            await_turn(&shared, 2 * number - 1);
            shared.store(2 * number, Release);
            caller.unpark();
        };
        (1..=repeats).inspect(answer).sum()
    });
    let partner = introduction.recv().unwrap();
    for number in 1..=repeats {
        turn.store(2 * number - 1, Release);
        partner.unpark();
        await_turn(&turn, 2 * number);
    }
    answers.join().unwrap()
}
