#[path = "../../../../src/rt/sched/deferred_free.rs"]
pub(crate) mod deferred_free;
#[path = "../../../../src/rt/sched/idle.rs"]
pub(crate) mod idle;
#[path = "../../../../src/rt/sched/idle_mask.rs"]
pub(crate) mod idle_mask;
#[path = "../../../../src/rt/sched/injector.rs"]
pub(crate) mod injector;
#[path = "../../../../src/rt/sched/run_queue.rs"]
pub(crate) mod run_queue;
#[path = "../../../../src/rt/sched/spin_lock.rs"]
pub(crate) mod spin_lock;
#[path = "../../../../src/rt/sched/standby.rs"]
pub(crate) mod standby;

use std::alloc::Layout;
use std::ptr::NonNull;

use super::task::header::Task;
use super::task::parker::Seen;
pub(crate) use super::task::pin::pinned as may_block;
pub(crate) use super::wait::blocker::resume_virtual as resume;

pub(crate) fn take_memory(_: Layout) -> Option<NonNull<u8>> {
    None
}

pub(crate) unsafe fn keep_memory(_: NonNull<u8>, _: Layout) -> bool {
    false
}

pub(crate) fn give_way() {}

pub(crate) fn park(_: &Task, _: Seen, _waiting: *const ()) {
    unreachable!("the real blocker serves only platform threads here");
}

pub(crate) fn current_carrier() -> Option<usize> {
    Some(1)
}
