//! A barrier. The lock of its wait queue guards both counters.

use std::ptr;

use crate::rt::wait_queue::{self, Outcome};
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
        let mut queue = wait_queue::lock(address);
        let round = self.round.load(Relaxed);
        let arrived = self.arrived.load(Relaxed) + 1;
        if arrived >= self.parties {
            self.arrived.store(0, Relaxed);
            self.round.store(round.wrapping_add(1), Relaxed);
            while queue.dismiss_first(true) {}
            return Passage::Leader;
        }
        self.arrived.store(arrived, Relaxed);
        drop(queue);

        let terms = Wait::new(Reason::Object("barrier", address)).unwinding();
        let is_shut = || self.round.load(Relaxed) == round;
        loop {
            match wait_queue::wait(address, terms, is_shut) {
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
}
