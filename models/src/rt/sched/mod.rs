#[path = "../../../../src/rt/sched/deferred_free.rs"]
pub(crate) mod deferred_free;
#[path = "../../../../src/rt/sched/idle.rs"]
pub(crate) mod idle;
#[path = "../../../../src/rt/sched/injector.rs"]
pub(crate) mod injector;
#[path = "../../../../src/rt/sched/run_queue.rs"]
pub(crate) mod run_queue;
#[path = "../../../../src/rt/sched/spin_lock.rs"]
pub(crate) mod spin_lock;
#[path = "../../../../src/rt/sched/standby.rs"]
pub(crate) mod standby;

pub(crate) fn current_carrier() -> Option<usize> {
    Some(1)
}
