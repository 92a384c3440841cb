//! Who waits for one direction of one descriptor, and how no edge is lost.
//!
//! A thread takes a [`Stamp`], makes its call, and on `EAGAIN` joins the queue only if the stamp
//! is still current. Stamps change and the queue is edited under one lock, so an edge either makes
//! the thread try again or finds it in the queue.
//!
//! | Bits of the stamp | Meaning                                         | Written by                |
//! |-------------------|-------------------------------------------------|---------------------------|
//! | 0                 | a hang-up, an error or urgent data was reported | `edge`, `forget_trouble`  |
//! | 1..               | the number of edges so far                      | `edge`                    |
//!
//! An edge wakes one thread, as the kernel does for `accept`. That thread owes the queue a turn:
//! it either meets `EAGAIN`, which shows that nothing is left for the others, or
//! [passes the turn on](Readiness::pass_turn) when it leaves.

use std::cell::Cell;
use std::collections::VecDeque;

use crate::runtime::atomic::{AtomicU64, Ordering};
use crate::runtime::{Lock, Wait, Wake, Waker};

const TROUBLE: u64 = 1;
const EDGE: u64 = 2;

/// A moment in a descriptor's history of edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(pub(super) u64);

impl Stamp {
    /// Whether a read may stop short, or find something, with no further edge to announce it.
    pub(crate) fn troubled(self) -> bool {
        self.0 & TROUBLE != 0
    }
}

#[derive(Default)]
struct Queue {
    /// Tickets rise from front to back, so that a waiter finds its place quickly among many.
    waiters: VecDeque<(u64, Waker)>,
    last_ticket: u64,
}

pub(crate) struct Readiness {
    stamp: AtomicU64,
    queue: Lock<Queue>,
}

impl Readiness {
    pub(crate) fn new() -> Self {
        Self { stamp: AtomicU64::new(0), queue: Lock::default() }
    }

    /// Acquire pairs with `edge`: a call made after seeing an edge sees what caused it.
    #[inline]
    pub(crate) fn stamp(&self) -> Stamp {
        Stamp(self.stamp.load(Ordering::Acquire))
    }

    /// Blocks until it is the caller's turn, unless there has been an edge since `seen`.
    pub(crate) fn wait(&self, seen: Stamp, wait: Wait) -> Wake {
        let ticket = Cell::new(0);
        let publish = |waker| {
            let mut queue = self.queue.lock();
            if self.stamp() == seen {
                queue.last_ticket += 1;
                ticket.set(queue.last_ticket);
                queue.waiters.push_back((ticket.get(), waker));
            }
        };
        let withdraw = || {
            let waiters = &mut self.queue.lock().waiters;
            let place = waiters.binary_search_by_key(&ticket.get(), |waiter| waiter.0).ok()?;
            waiters.remove(place).map(|waiter| waiter.1)
        };
        wait.block(publish, withdraw)
    }

    /// Records an edge, and wakes the thread that has waited longest.
    pub(crate) fn edge(&self, trouble: bool) {
        let mut queue = self.queue.lock();
        self.stamp.store((self.stamp().0 + EDGE) | u64::from(trouble), Ordering::Release);
        let first = queue.waiters.pop_front();
        drop(queue);
        drop(first);
    }

    /// Wakes the next thread, for one that was woken and leaves without having met `EAGAIN`.
    pub(crate) fn pass_turn(&self) {
        let next = self.queue.lock().waiters.pop_front();
        drop(next);
    }

    /// For a descriptor number's new owner, who must then have the kernel report its state afresh.
    pub(crate) fn forget_trouble(&self) {
        let _queue = self.queue.lock();
        self.stamp.store(self.stamp().0 & !TROUBLE, Ordering::Release);
    }
}
