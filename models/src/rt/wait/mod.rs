#[path = "../../../../src/rt/wait/block.rs"]
pub(crate) mod block;
pub(crate) mod blocker;
pub(crate) mod cancel;
pub(crate) mod futex_wait;
pub(crate) mod queue;
#[path = "../../../../src/rt/wait/semaphore.rs"]
pub(crate) mod semaphore;
