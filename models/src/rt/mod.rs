#[path = "../../../src/rt/os_only/bind.rs"]
pub(crate) mod bind;
pub(crate) mod io;
#[path = "../../../src/rt/resume.rs"]
pub(crate) mod resume;
pub(crate) mod sched;
pub(crate) mod spawn;
pub(crate) mod task;
pub(crate) mod thread;
pub(crate) mod time;
pub(crate) mod tuning;
pub(crate) mod wait;
pub(crate) mod wake;

pub(crate) use task::holder::{Holder, LockKind};
pub(crate) use task::lock::{Lock, LockGuard};
pub(crate) use wait::queue as wait_queue;
pub(crate) use wake::terms::{OnCancel, Reason, Wait, Wake, deadline_after};
pub(crate) use wake::waker::{Event, Waker};

pub(crate) fn checkpoint() {}

/// A different one for each of a model's threads.
pub(crate) fn own_mark() -> Holder {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static NEXT: AtomicU64 = AtomicU64::new(1);
    loom::thread_local!(static MARK: Holder = Holder::with_id(NEXT.fetch_add(1, Relaxed)));
    MARK.with(|mark| *mark)
}

loom::thread_local! {
    /// Whether the caller's next look at a busy mutex is a pinned one. Only one is, since a pinned
    /// wait has a deadline, which here has always passed.
    pub(crate) static PINNED_ONCE: std::cell::Cell<bool> = std::cell::Cell::new(false);
}

pub(crate) fn is_pinned() -> bool {
    PINNED_ONCE.with(std::cell::Cell::take)
}
