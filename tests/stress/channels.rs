//! Channels of every flavour, with timeouts and sudden departures.

use vstd::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError, TrySendError};
use vstd::thread;

use crate::dice::{Dice, Token};

#[derive(Clone)]
pub enum AnySender<T> {
    Unbounded(mpsc::Sender<T>),
    Bounded(mpsc::SyncSender<T>),
}

impl<T> AnySender<T> {
    /// Returns whether the channel took the message.
    pub fn send(&self, dice: &Dice, message: T) -> bool {
        dice.dawdle();
        match self {
            AnySender::Unbounded(sender) => sender.send(message).is_ok(),
            AnySender::Bounded(sender) if dice.one_in(2) => sender.send(message).is_ok(),
            AnySender::Bounded(sender) => match sender.try_send(message) {
                Err(TrySendError::Full(message)) => sender.send(message).is_ok(),
                result => result.is_ok(),
            },
        }
    }
}

pub fn any_channel<T>(dice: &Dice) -> (AnySender<T>, Receiver<T>) {
    if dice.one_in(3) {
        let (sender, receiver) = mpsc::channel();
        (AnySender::Unbounded(sender), receiver)
    } else {
        let (sender, receiver) = mpsc::sync_channel(dice.pick(&[0, 0, 1, 2, 40]));
        (AnySender::Bounded(sender), receiver)
    }
}

/// The next message, or `None` once the senders are gone.
pub fn receive<T>(dice: &Dice, receiver: &Receiver<T>) -> Option<T> {
    loop {
        match dice.below(3) {
            0 => return receiver.recv().ok(),
            1 => match receiver.recv_timeout(dice.moment()) {
                Err(RecvTimeoutError::Timeout) => {}
                result => return result.ok(),
            },
            _ => match receiver.try_recv() {
                Err(TryRecvError::Empty) => dice.dawdle(),
                result => return result.ok(),
            },
        }
    }
}

/// Receives at most `limit` of the messages that several threads send, each in its order.
fn exchange(dice: &Dice, limit: usize) {
    const EACH: usize = 50;
    let (senders, token) = (1 + dice.below(8), Token::default());
    let (sender, receiver) = any_channel(dice);
    let mut received = vec![0; senders];
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..senders).map(|index| {
            let (sender, token) = (sender.clone(), &token);
            dice.spawn_in(scope, move |dice| {
                (0..EACH)
                    .take_while(|&number| sender.send(dice, (index, number, token.clone())))
                    .count()
            })
        }));
        drop(sender);
        for (index, number, _) in std::iter::from_fn(|| receive(dice, &receiver)).take(limit) {
            assert_eq!(number, received[index], "a message was lost, repeated or overtaken");
            received[index] += 1;
        }
        drop(receiver);
        for (thread, &received) in threads.into_iter().zip(&received) {
            assert!(thread.join().unwrap() >= received, "a refused message arrived");
        }
    });
    assert_eq!(received.iter().sum::<usize>(), limit.min(senders * EACH));
    token.assert_last();
}

pub fn fan_in(dice: &Dice) {
    exchange(dice, usize::MAX);
}

pub fn abandoned(dice: &Dice) {
    exchange(dice, dice.below(60));
}
