//! Counts the threads of a `thread::scope`.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::wait::{Reason, Wait};
use super::waker::Event;

pub(crate) struct Group {
    /// The threads whose results are still alive, and one for the owner until it waits.
    members: AtomicUsize,
    unseen_panic: AtomicBool,
    emptied: Event,
}

impl Group {
    pub(crate) fn new() -> Group {
        Group {
            members: AtomicUsize::new(1),
            unseen_panic: AtomicBool::new(false),
            emptied: Event::new(),
        }
    }

    pub(super) fn enter(&self) {
        self.members.fetch_add(1, Relaxed);
    }

    pub(super) fn leave(&self, unseen_panic: bool) {
        if unseen_panic {
            self.unseen_panic.store(true, Relaxed);
        }
        if self.members.fetch_sub(1, AcqRel) == 1 {
            self.emptied.set();
        }
    }

    /// Waits for every member. Says whether one panicked and was not joined.
    pub(crate) fn close(&self) -> bool {
        self.leave(false);
        let _ = self.emptied.wait(Wait::new(Reason::Object("scope", (&raw const *self).addr())));
        self.unseen_panic.load(Relaxed)
    }

    pub(crate) fn threads(&self) -> usize {
        self.members.load(Relaxed).saturating_sub(1)
    }

    pub(crate) fn has_unseen_panic(&self) -> bool {
        self.unseen_panic.load(Relaxed)
    }
}
