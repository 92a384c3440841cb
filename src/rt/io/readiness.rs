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
use std::mem;

use crate::rt::task::lock::Lock;
use crate::rt::wake::terms::{Wait, Wake};
use crate::rt::wake::waker::Waker;
use crate::sys::atomic::{AtomicBool, AtomicU64, Ordering};

const TROUBLE: u64 = 1;
const EDGE: u64 = 2;

/// A moment in a descriptor's history of edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(pub(crate) u64);

impl Stamp {
    /// Whether a read may stop short, or find something, with no further edge to announce it.
    pub(crate) fn troubled(self) -> bool {
        self.0 & TROUBLE != 0
    }
}

/// A thread that waits. Dropping this wakes it.
pub(crate) struct Sleeper {
    ticket: u64,
    waker: Waker,
}

#[derive(Default)]
#[repr(C)]
struct Queue {
    last_ticket: u64,
    /// Nearly always the only waiter, so it is kept beside the lock. `None` only if all are gone.
    first: Option<Sleeper>,
    /// Tickets rise from front to back, so that a waiter finds its place quickly among many.
    rest: VecDeque<Sleeper>,
}

impl Queue {
    #[inline]
    fn push(&mut self, waker: Waker) -> u64 {
        self.last_ticket += 1;
        let waiter = Sleeper { ticket: self.last_ticket, waker };
        match self.first {
            None => self.first = Some(waiter),
            Some(_) => self.rest.push_back(waiter),
        }
        self.last_ticket
    }

    #[inline]
    fn pop(&mut self) -> Option<Sleeper> {
        mem::replace(&mut self.first, self.rest.pop_front())
    }

    fn remove(&mut self, ticket: u64) -> Option<Sleeper> {
        if self.first.as_ref()?.ticket == ticket {
            return self.pop();
        }
        self.rest.remove(self.rest.binary_search_by_key(&ticket, |waiter| waiter.ticket).ok()?)
    }
}

pub(crate) struct Readiness {
    stamp: AtomicU64,
    /// Whether the last thread to be woken left others in the queue. Those that joined it since
    /// have seen the same edge, and are owed no turn.
    had_others: AtomicBool,
    queue: Lock<Queue>,
}

impl Readiness {
    pub(crate) fn new() -> Self {
        Self {
            stamp: AtomicU64::new(0),
            had_others: AtomicBool::new(false),
            queue: Lock::default(),
        }
    }

    /// Acquire pairs with `edge`: a call made after seeing an edge sees what caused it.
    #[inline]
    pub(crate) fn stamp(&self) -> Stamp {
        Stamp(self.stamp.load(Ordering::Acquire))
    }

    /// Blocks until it is the caller's turn, unless there has been an edge since `seen`.
    #[inline(always)]
    pub(crate) fn wait(&self, seen: Stamp, wait: Wait) -> Wake {
        let ticket = Cell::new(0);
        let publish = |waker| {
            let mut queue = self.queue.lock();
            if self.stamp() == seen {
                ticket.set(queue.push(waker));
            }
        };
        wait.block(publish, || self.queue.lock().remove(ticket.get()).map(|waiter| waiter.waker))
    }

    /// Records an edge. Returns the thread that has waited longest.
    #[inline]
    pub(crate) fn edge(&self, trouble: bool) -> Option<Sleeper> {
        let mut queue = self.queue.lock();
        self.stamp.store((self.stamp().0 + EDGE) | u64::from(trouble), Ordering::Release);
        self.pop(&mut queue)
    }

    /// Wakes the next thread, for one that was woken and leaves without having met `EAGAIN`.
    #[inline]
    pub(crate) fn pass_turn(&self) {
        if self.had_others.load(Ordering::Relaxed) {
            let next = self.pop(&mut self.queue.lock());
            drop(next);
        }
    }

    #[inline]
    fn pop(&self, queue: &mut Queue) -> Option<Sleeper> {
        let first = queue.pop();
        self.had_others.store(queue.first.is_some(), Ordering::Relaxed);
        first
    }

    /// For a descriptor number's new owner, who must then have the kernel report its state afresh.
    pub(crate) fn forget_trouble(&self) {
        let _queue = self.queue.lock();
        self.stamp.store(self.stamp().0 & !TROUBLE, Ordering::Release);
    }
}
