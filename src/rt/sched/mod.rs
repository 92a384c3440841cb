//! Runs virtual threads on a few OS threads.
//!
//! - A *processor* is the right to run virtual threads, with a queue of runnable ones.
//! - A *carrier* is an OS thread. It owns one processor, or is *pinned* by a thread that kept it
//!   after the processor moved on, or waits as a *spare*.
//! - A *group* is a few processors that share one place to sleep, and the counts of who does.
//! - The *injector* takes runnable threads from anyone who owns no processor.
//!
//! Nothing belongs to a carrier but the thread mounted on it. Timers and sockets lie above this
//! layer, and a carrier reaches them through [`Driver`](driver::Driver).

mod admit;
mod blocking;
mod carrier;
mod deferred_free;
pub(crate) mod driver;
mod free_list;
pub(crate) mod group;
mod idle;
mod idle_mask;
mod injector;
pub(crate) mod lease;
mod light_first;
mod maintenance;
pub(crate) mod meter;
pub(crate) mod metrics;
pub(crate) mod monitor_alarm;
mod own_mask;
mod own_turn;
mod poll_budget;
pub(crate) mod processor;
mod queued;
mod refresh;
mod rest;
mod run_loop;
pub(crate) mod run_queue;
pub(crate) mod scheduler;
mod search;
mod secession;
pub(crate) mod spares;
mod spin_lock;
pub(crate) mod spinners;
pub(crate) mod staffing;
mod standby;
mod switch;
mod worker;

pub(crate) use admit::{hasten_join, launch, note_join, prepare, resume};
#[cfg(intercept)]
pub(crate) use blocking::has_surplus_carriers;
pub(crate) use blocking::{
    is_carrier_idle_otherwise, may_block, release_processor, spin_is_useful, threads_waiting,
};
pub(crate) use carrier::{
    current_carrier, free_last_ended, keep_memory, note_end, take_memory, with_carrier,
};
pub(crate) use lease::end_lease;
pub(crate) use own_turn::{bind, catch_up, note_mask_change, note_own_signal};
pub(crate) use scheduler::Life;
pub(crate) use staffing::start_os_thread;
pub(crate) use switch::{checkpoint, enter, give_way, leave, park, yield_now};
