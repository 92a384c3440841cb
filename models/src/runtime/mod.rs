pub(crate) mod atomic;
pub(crate) mod blocker;
pub(crate) mod crowd;
mod futex;
#[path = "../../../src/runtime/group.rs"]
pub(crate) mod group;
mod lock;
#[path = "../../../src/runtime/parker.rs"]
pub(crate) mod parker;
#[path = "../../../src/runtime/io/readiness.rs"]
pub(crate) mod readiness;
mod scheduler;
#[path = "../../../src/runtime/semaphore.rs"]
pub(crate) mod semaphore;
#[path = "../../../src/runtime/signal.rs"]
pub(crate) mod signal;
#[path = "../../../src/runtime/wait.rs"]
mod wait;
pub(crate) mod wait_queue;
#[path = "../../../src/runtime/waker.rs"]
mod waker;

pub(crate) use lock::{Lock, LockGuard};
pub(crate) use wait::{OnCancel, Reason, Wait, Wake, deadline_after};
pub(crate) use waker::{Event, Waker};

pub(crate) fn checkpoint() {}

loom::thread_local! {
    /// Whether the caller's next look at a busy mutex is a pinned one. Only one is, since a pinned
    /// wait has a deadline, which here has always passed.
    pub(crate) static PINNED_ONCE: std::cell::Cell<bool> = std::cell::Cell::new(false);
}

pub(crate) fn is_pinned() -> bool {
    PINNED_ONCE.with(std::cell::Cell::take)
}
