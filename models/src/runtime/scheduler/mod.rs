//! The scheduler's files are private to it, so their checks live here too.

mod barrier;
#[path = "../../../../src/runtime/scheduler/bell.rs"]
mod bell;
#[path = "../../checks/census.rs"]
mod census;
#[path = "../../checks/scheduler.rs"]
mod checks;
#[path = "../../../../src/runtime/scheduler/hold.rs"]
mod hold;
#[path = "../../../../src/runtime/scheduler/idle.rs"]
mod idle;
#[path = "../../../../src/runtime/scheduler/injector.rs"]
mod injector;
#[path = "../../../../src/runtime/scheduler/reprieve.rs"]
mod reprieve;
#[path = "../../../../src/runtime/scheduler/run_queue.rs"]
mod run_queue;
#[path = "../../../../src/runtime/scheduler/spin_lock.rs"]
mod spin_lock;
#[path = "../../../../src/runtime/scheduler/standby.rs"]
mod standby;
