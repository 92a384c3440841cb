//! A virtual thread as the park protocol sees it: after a commit it runs again only when it is
//! resumed. Every deadline has passed, so each timed wait races its waker.

use std::cell::RefCell;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread::{self, Thread};

use crate::rt::resume::resume;
use crate::rt::task::parker::{Parker, Seen};
use crate::rt::{OnCancel, Wait, Wake};

#[derive(Clone)]
pub(crate) struct Blocker {
    record: Arc<Record>,
    listens: bool,
}

#[repr(C)]
pub(crate) struct Record {
    parker: Parker,
    thread: Thread,
    suspended: AtomicBool,
}

/// A thread that can be cancelled, and what it asks to find that out.
type Task = (Blocker, Box<dyn Fn() -> bool>);

loom::thread_local!(static TASK: RefCell<Option<Task>> = RefCell::new(None));

impl Deref for Blocker {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl Blocker {
    pub(crate) fn enter() -> Blocker {
        TASK.with(|task| Some(task.borrow().as_ref()?.0.clone())).unwrap_or_else(|| {
            let record = Record {
                parker: Parker::new(true),
                thread: thread::current(),
                suspended: AtomicBool::new(false),
            };
            Blocker { record: Arc::new(record), listens: true }
        })
    }

    pub(crate) fn for_wait(wait: &Wait, _spare: &Parker) -> Blocker {
        let is_task = TASK.with(|task| task.borrow().is_some());
        let is_cancellable = is_task && wait.on_cancel != OnCancel::KeepWaiting;
        Blocker { listens: is_cancellable || wait.deadline.is_some(), ..Blocker::enter() }
    }

    /// Runs `f` with every wait on this blocker, and with the cancellable ones asking `ends_wait`.
    pub(crate) fn run_as_task<R>(
        self,
        ends_wait: Box<dyn Fn() -> bool>,
        f: impl FnOnce() -> R,
    ) -> R {
        TASK.with(|task| task.replace(Some((self, ends_wait))));
        let result = f();
        drop(TASK.with(RefCell::take));
        result
    }

    pub(crate) fn parker(&self) -> NonNull<Parker> {
        NonNull::from(&*self.record).cast()
    }

    pub(crate) fn observe(&self) -> Seen {
        self.parker.observe(self.listens)
    }

    pub(crate) fn reason_to_give_up(&self, wait: &Wait) -> Option<Wake> {
        let ends_wait = || TASK.with(|task| task.borrow().as_ref().is_some_and(|task| task.1()));
        if wait.on_cancel != OnCancel::KeepWaiting && ends_wait() {
            return Some(Wake::Cancelled);
        }
        wait.deadline.map(|_| Wake::TimedOut)
    }

    pub(crate) fn give_up(&self, reason: Wake, _: &Wait, _has_slept: bool) -> Wake {
        reason
    }

    pub(crate) fn sleep(&self, seen: Seen, _: &Wait) {
        self.suspended.store(true, Relaxed);
        if self.parker.commit(seen) {
            thread::park();
        } else {
            self.suspended.store(false, Relaxed);
        }
    }

    pub(crate) fn nudge(&self) {
        // SAFETY: the verdict is this parker's.
        unsafe { resume(self.parker(), self.parker.nudge()) }
    }
}

pub(crate) unsafe fn resume_virtual(record: NonNull<Record>) {
    // SAFETY: the record's thread stays suspended until the unpark.
    let record = unsafe { record.as_ref() };
    assert!(record.suspended.swap(false, Relaxed), "resumed a thread that was running");
    record.thread.clone().unpark();
}
