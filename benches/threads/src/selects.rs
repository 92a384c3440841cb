//! Selects over two channels. Each binary says whose `select!` and channels these are.

use crate::selecting::{bounded, select, thread};
use harness::Job;

/// Two producers fill a channel of `size` each.
pub fn stream(job: Job, repeats: u64) -> u64 {
    let [first, second] = [(); 2].map(|()| {
        let (sender, receiver) = bounded(job.size);
        // The channel stays open, so that its end is not mistaken for a message.
        (
            thread::spawn(move || (1..=repeats).try_for_each(|n| sender.send(n)).map(|()| sender)),
            receiver,
        )
    });
    let receive =
        |_| select! { recv(first.1) -> n => n.unwrap(), recv(second.1) -> n => n.unwrap() };
    let sum = (0..2 * repeats).map(receive).sum();
    [first.0, second.0].into_iter().for_each(|it| drop(it.join().unwrap()));
    sum
}

/// Each side waits for its partner, and for a channel that stays quiet.
pub fn round_trips(_: Job, repeats: u64) -> u64 {
    let [(ping, pings), (pong, pongs), (_open, quiet), (_also_open, also_quiet)] =
        [1; 4].map(bounded);
    let partner = thread::spawn(move || {
        for _ in 0..repeats {
            select! { recv(pings) -> n => pong.send(n.unwrap()).unwrap(), recv(quiet) -> _ => unreachable!() }
        }
    });
    let round_trip = |number: u64| {
        ping.send(number).unwrap();
        select! { recv(pongs) -> n => n.unwrap(), recv(also_quiet) -> _ => unreachable!() }
    };
    let sum = (1..=repeats).map(round_trip).sum();
    partner.join().unwrap();
    sum
}
