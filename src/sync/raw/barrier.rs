//! A barrier. The lock of its wait queue guards both counters.

use std::cell::Cell;
use std::ptr;

use crate::rt::wait_queue::{self, Entry, Outcome, Queue, Request};
use crate::rt::{Reason, Wait};
use crate::sys::atomic::Ordering::Relaxed;
use crate::sys::atomic::{AtomicUsize, const_fn};

pub(crate) struct RawBarrier {
    parties: usize,
    arrived: AtomicUsize,
    round: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passage {
    Leader,
    Follower,
    /// The thread no longer counts as arrived.
    Cancelled,
}

impl RawBarrier {
    const_fn! {
        #[inline]
        pub(crate) fn new(parties: usize) -> RawBarrier {
            RawBarrier { parties, arrived: AtomicUsize::new(0), round: AtomicUsize::new(0) }
        }
    }

    pub(crate) fn wait(&self) -> Passage {
        let address = ptr::from_ref(self).addr();
        let terms = Wait::new(Reason::Object("barrier", address)).unwinding();
        let entry = Entry { request: Request::Nothing, at_front: false };
        let (round, leads) = (Cell::new(None), Cell::new(false));
        let is_shut = || round.get() == Some(self.round.load(Relaxed));
        let should_wait = |queue: &mut Queue| {
            if round.get().is_none() {
                round.set(Some(self.round.load(Relaxed)));
                leads.set(self.arrive(queue));
            }
            is_shut()
        };
        loop {
            match wait_queue::wait_as(address, entry, terms, should_wait) {
                _ if leads.get() => return Passage::Leader,
                Outcome::Granted | Outcome::Refused => return Passage::Follower,
                Outcome::Woken { .. } => {}
                Outcome::Cancelled | Outcome::TimedOut => break,
            }
        }
        let _queue = wait_queue::lock(address);
        if !is_shut() {
            return Passage::Follower;
        }
        self.arrived.fetch_sub(1, Relaxed);
        Passage::Cancelled
    }

    /// Counts the caller. If it is the last, opens the barrier and says so.
    #[inline]
    fn arrive(&self, queue: &mut Queue) -> bool {
        let arrived = self.arrived.load(Relaxed) + 1;
        let is_last = arrived >= self.parties;
        self.arrived.store(if is_last { 0 } else { arrived }, Relaxed);
        if is_last {
            self.round.store(self.round.load(Relaxed).wrapping_add(1), Relaxed);
            queue.dismiss_all(true);
        }
        is_last
    }
}
