pub(crate) mod carrier;
#[path = "../../../../src/rt/sched/driver.rs"]
pub(crate) mod driver;
#[path = "../../../../src/rt/sched/group.rs"]
pub(crate) mod group;
#[path = "../../../../src/rt/sched/idle.rs"]
pub(crate) mod idle;
#[path = "../../../../src/rt/sched/idle_mask.rs"]
pub(crate) mod idle_mask;
#[path = "../../../../src/rt/sched/injector.rs"]
pub(crate) mod injector;
pub(crate) mod maintenance;
#[path = "../../../../src/rt/sched/monitor_alarm.rs"]
pub(crate) mod monitor_alarm;
#[path = "../../../../src/rt/sched/processor.rs"]
pub(crate) mod processor;
#[path = "../../../../src/rt/sched/rest.rs"]
pub(crate) mod rest;
#[path = "../../../../src/rt/sched/run_loop.rs"]
pub(crate) mod run_loop;
#[path = "../../../../src/rt/sched/run_queue.rs"]
pub(crate) mod run_queue;
#[path = "../../../../src/rt/sched/scheduler.rs"]
pub(crate) mod scheduler;
#[path = "../../../../src/rt/sched/search.rs"]
pub(crate) mod search;
pub(crate) mod spares;
#[path = "../../../../src/rt/sched/spin_lock.rs"]
pub(crate) mod spin_lock;
#[path = "../../../../src/rt/sched/standby.rs"]
pub(crate) mod standby;
mod unused;
#[path = "../../../../src/rt/sched/worker.rs"]
pub(crate) mod worker;

use std::alloc::Layout;
use std::ptr::NonNull;

use unused::{deferred_free, metrics, spinners};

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

pub(crate) fn end_lease(_: &Task) {}

pub(crate) fn give_way() {}

pub(crate) fn park(_: &Task, _: Seen, _waiting: *const ()) -> bool {
    unreachable!("the real blocker serves only platform threads here");
}

pub(crate) fn current_carrier() -> Option<usize> {
    Some(1)
}
