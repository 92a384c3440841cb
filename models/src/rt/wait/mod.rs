#[path = "../../../../src/rt/wait/bell.rs"]
pub(crate) mod bell;
#[path = "../../../../src/rt/wait/block.rs"]
#[expect(unused_mut, reason = "only the real blocker changes during a wait")]
pub(crate) mod block;
pub(crate) mod blocker;
pub(crate) mod cancel;
pub(crate) mod futex_wait;
pub(crate) mod queue;
#[path = "../../../../src/rt/wait/semaphore.rs"]
pub(crate) mod semaphore;
#[path = "../../../../src/rt/os_only/turns.rs"]
pub(crate) mod turns;
