//! Counts the threads of a scope or an executor.

use super::waker::Event;
use crate::sys::atomic::Ordering::{AcqRel, Relaxed};
use crate::sys::atomic::{AtomicBool, AtomicUsize};

pub(crate) struct WaitGroup {
    /// The threads that have not left, and one for the owner until it waits.
    members: AtomicUsize,
    unseen_panic: AtomicBool,
    pub(crate) emptied: Event,
}

impl WaitGroup {
    pub(crate) fn new() -> WaitGroup {
        WaitGroup {
            members: AtomicUsize::new(1),
            unseen_panic: AtomicBool::new(false),
            emptied: Event::new(),
        }
    }

    #[inline]
    pub(crate) fn enter(&self) {
        self.members.fetch_add(1, Relaxed);
    }

    pub(crate) fn leave(&self, unseen_panic: bool) {
        if unseen_panic {
            self.unseen_panic.store(true, Relaxed);
        }
        if self.members.fetch_sub(1, AcqRel) == 1 {
            self.emptied.set();
        }
    }

    /// The owner's one call, after which only members add members.
    pub(crate) fn stop_admitting(&self) {
        self.leave(false);
    }

    pub(crate) fn threads(&self) -> usize {
        self.members.load(Relaxed).saturating_sub(1)
    }

    pub(crate) fn has_unseen_panic(&self) -> bool {
        self.unseen_panic.load(Relaxed)
    }
}
