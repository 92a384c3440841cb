//! Counts the threads of a scope or an executor.

use super::atomic::Ordering::{AcqRel, Relaxed};
use super::atomic::{AtomicBool, AtomicUsize};
use super::wait::{OnCancel, Reason, Wait, Wake};
use super::waker::Event;

pub(crate) struct Group {
    /// The threads that have not left, and one for the owner until it waits.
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

    /// Waits for every member. Says whether one panicked and was not joined.
    pub(crate) fn close(&self) -> bool {
        self.stop_admitting();
        let _ = self.wait("scope", OnCancel::KeepWaiting);
        self.unseen_panic.load(Relaxed)
    }

    /// The owner's one call, after which only members add members.
    pub(crate) fn stop_admitting(&self) {
        self.leave(false);
    }

    /// Waits for every member, after [`Self::stop_admitting`].
    pub(crate) fn wait(&self, kind: &'static str, on_cancel: OnCancel) -> Wake {
        let reason = Reason::Object(kind, (&raw const *self).addr());
        self.emptied.wait(Wait { on_cancel, ..Wait::new(reason) })
    }

    pub(crate) fn threads(&self) -> usize {
        self.members.load(Relaxed).saturating_sub(1)
    }

    pub(crate) fn has_unseen_panic(&self) -> bool {
        self.unseen_panic.load(Relaxed)
    }
}
