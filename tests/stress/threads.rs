//! Spawns, joins, panics, thread-locals and parking.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use vstd::sync::{OnceLock, mpsc};
use vstd::thread;

use crate::dice::{Dice, Token, unwind};

/// A thread-local value whose destructor blocks.
struct Resident {
    owner: std::thread::ThreadId,
    dice: Dice,
    _token: Token,
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.dice.dawdle();
        assert_eq!(self.owner, std::thread::current().id(), "another thread ran the destructor");
    }
}

thread_local! {
    static RESIDENT: RefCell<Option<Resident>> = const { RefCell::new(None) };
}

fn grow(dice: &Dice, depth: usize, token: Token, fails: bool) -> usize {
    let owner = std::thread::current().id();
    let stale =
        RESIDENT.replace(Some(Resident { owner, dice: dice.fork(), _token: token.clone() }));
    assert!(stale.is_none() && !thread::panicking(), "a new thread has an old one's state");
    let stack = std::hint::black_box([depth; 256]);

    let children = (0..dice.below(depth + 1)).map(|_| {
        let (token, fails) = (token.clone(), dice.one_in(5));
        (fails, dice.spawn(move |dice| grow(dice, depth - 1, token, fails)))
    });
    for (fails, child) in Vec::from_iter(children) {
        dice.dawdle();
        assert_eq!(child.join().ok(), (!fails).then_some(depth - 1));
    }
    assert_eq!(RESIDENT.with_borrow(|resident| resident.as_ref().unwrap().owner), owner);
    assert_eq!(std::hint::black_box(&stack), &[depth; 256], "the stack was overwritten");
    if fails {
        let _blocks_while_unwinding = RESIDENT.take();
        unwind();
    }
    depth
}

pub fn spawn_tree(dice: &Dice) {
    let token = Token::default();
    let root = token.clone();
    dice.spawn(|dice| grow(dice, 4, root, false)).join().unwrap();
    token.assert_last();
}

/// The result of a detached thread is dropped, whether the thread or its handle goes first.
pub fn detached(dice: &Dice) {
    let (sender, receiver) = mpsc::channel();
    let count = 1 + dice.below(40);
    for index in 0..count {
        let sender = sender.clone();
        let handle = dice.spawn(move |dice| {
            dice.dawdle();
            sender.send(index).unwrap();
            sender
        });
        dice.dawdle();
        drop(handle);
    }
    drop(sender);
    let mut ran = Vec::from_iter(receiver);
    ran.sort_unstable();
    assert_eq!(ran, Vec::from_iter(0..count));
}

/// A turn goes round a ring by `unpark`. A lost wake-up stops it.
pub fn park_relay(dice: &Dice) {
    let size = 2 + dice.below(4);
    let ring: Vec<OnceLock<thread::Thread>> = vec![OnceLock::new(); size];
    let turn = AtomicUsize::new(0);
    dice.crowd(size, |dice, index| {
        ring[index].set(thread::current()).unwrap();
        let next = ring[(index + 1) % size].wait();
        for lap in 0..30 {
            while turn.load(SeqCst) != lap * size + index {
                if dice.one_in(3) { thread::park_timeout(dice.moment()) } else { thread::park() }
            }
            dice.dawdle();
            turn.fetch_add(1, SeqCst);
            next.unpark();
        }
    });
    assert_eq!(turn.into_inner(), 30 * size);
}
