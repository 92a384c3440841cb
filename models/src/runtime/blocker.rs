//! A virtual thread as the park protocol sees it: after a commit it runs again only when it is
//! resumed. Every deadline has passed, so each timed wait races its waker.

use std::ptr::NonNull;

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread::{self, Thread};

use super::parker::{Parker, Resume, Seen};
use super::wait::{Wait, Wake};

#[repr(C)]
pub(crate) struct Blocker {
    parker: Parker,
    thread: Thread,
    suspended: AtomicBool,
}

impl Blocker {
    pub(crate) fn enter() -> Blocker {
        Blocker {
            parker: Parker::new(true),
            thread: thread::current(),
            suspended: AtomicBool::new(false),
        }
    }

    pub(crate) fn parker(&self) -> NonNull<Parker> {
        NonNull::from(self).cast()
    }

    pub(crate) fn observe(&self) -> Seen {
        self.parker.observe()
    }

    pub(crate) fn reason_to_give_up(&self, wait: &Wait) -> Option<Wake> {
        wait.deadline.map(|_| Wake::TimedOut)
    }

    pub(crate) fn sleep(&self, seen: Seen, _: &Wait) {
        self.suspended.store(true, Relaxed);
        if self.parker.commit(seen) {
            thread::park();
        } else {
            self.suspended.store(false, Relaxed);
        }
    }

    /// What a dump does. Says whether the thread was parked.
    pub(crate) fn inspect(&self) -> bool {
        let Some(seen) = self.parker.claim() else { return false };
        assert!(self.suspended.load(Relaxed), "claimed a thread that was running");
        if !self.parker.commit(seen) {
            // SAFETY: a failed commit leaves the thread to the claimant.
            unsafe { resume(self.parker(), Resume::Virtual) }
        }
        true
    }

    pub(crate) fn nudge(&self) {
        // SAFETY: the verdict is this parker's.
        unsafe { resume(self.parker(), self.parker.nudge()) }
    }
}

pub(crate) unsafe fn resume(parker: NonNull<Parker>, verdict: Resume) {
    if verdict == Resume::Virtual {
        // SAFETY: the parker heads a blocker, whose thread stays suspended until the unpark.
        let blocker = unsafe { parker.cast::<Blocker>().as_ref() };
        assert!(blocker.suspended.swap(false, Relaxed), "resumed a thread that was running");
        blocker.thread.clone().unpark();
    }
}
