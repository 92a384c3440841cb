pub(crate) mod atomic;
pub(crate) mod blocker;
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
pub(crate) use waker::{Event, Waker, WakerSlot};

pub(crate) fn checkpoint() {}
