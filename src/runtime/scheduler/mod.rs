//! Runs virtual threads on a few OS threads.
//!
//! - A *processor* is the right to run virtual threads, with a queue of runnable ones.
//! - A *carrier* is an OS thread. It owns one processor, or is *pinned* by a thread that kept it
//!   after the processor moved on, or waits as a *spare*.
//! - The *injector* takes runnable threads from anyone who owns no processor.
//! - The *monitor* moves processors away from stuck carriers. While short foreign waits keep the
//!   cores idle it also staffs *extra* processors, beyond the parallelism.
//! - The *janitor* returns idle memory.
//!
//! Nothing belongs to a carrier but the thread mounted on it: queues, timers and I/O batches are
//! behind locks that user code never holds, and idle carriers sleep in the one reactor, or on
//! *standby* while the monitor sees it polled often enough. On a crowded machine some *rest*.
//! docs/design.md gives the reasons, and the designs that were rejected.

mod agenda;
mod barrier;
mod batching;
mod bell;
mod calls;
mod carrier;
pub(crate) mod census;
mod chores;
mod crowding;
mod hold;
mod idle;
mod idle_mask;
mod injector;
pub(crate) mod inspection;
mod janitor;
mod monitor;
mod probe;
mod processor;
mod refresh;
mod reprieve;
mod round;
mod run_queue;
mod runnable;
mod search;
mod shelf;
mod signal_mask;
mod spares;
mod spin_lock;
mod standby;
mod start;
mod switch;
pub(crate) mod tally;
mod thrift;
mod timers;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam_utils::CachePadded;

pub(crate) use batching::batch;
pub(crate) use calls::{
    checkpoint, checkpoint_outside_handlers, current_carrier, may_block, note_join,
    release_processor, spin_is_useful, yield_now,
};
pub(super) use calls::{
    give_way, hasten_join, is_mounted, launch, park, prepare, resume, set_timer, shelve, unshelve,
    wait_in_runtime,
};
pub(super) use runnable::ThreadState;
pub(crate) use signal_mask::with_all_blocked as with_signals_blocked;
pub(crate) use spares::start_os_thread;
pub(super) use start::start;
pub(super) use timers::has_timer_by;

use super::io::Reactor;
use crate::driver::Backend;
use crate::sys::fork;
pub(super) use crate::sys::fork::is_child as is_forked_child;
use idle::Idle;
use injector::Injector;
use processor::Processor;
use runnable::Runnable;

static SCHEDULER: OnceLock<&'static Scheduler> = OnceLock::new();

struct Scheduler {
    parallelism: usize,
    cores: usize,
    backend: Backend,
    /// The first `parallelism` always have a carrier. The rest are extras, made when first needed.
    processors: Box<[OnceLock<Box<Processor>>]>,
    /// No processor from this index on has a carrier.
    processors_in_use: AtomicUsize,
    /// How many processors have a carrier.
    staffed: AtomicUsize,
    wants_extras: AtomicBool,
    injector: CachePadded<Injector<Runnable>>,
    idle: CachePadded<Idle>,
    standby: CachePadded<standby::Standby>,
    crowding: CachePadded<crowding::Crowding>,
    reactor: Reactor,
    timers: timers::Timers,
    spares: spares::Spares,
    monitor: monitor::Shared,
    janitor: bell::Bell,
    refresh: refresh::Refresh,
    idle_mask: idle_mask::IdleMask,
}

/// The scheduler, if it has started and this is not a forked child, which has no carriers.
#[inline]
fn scheduler() -> Option<&'static Scheduler> {
    SCHEDULER.get().copied().filter(|_| fork::has_claimed())
}

#[inline]
pub(crate) fn reactor() -> Option<&'static Reactor> {
    scheduler().map(|scheduler| &scheduler.reactor)
}

impl Scheduler {
    fn processors(&self) -> impl Iterator<Item = &Processor> + Clone {
        let in_use = &self.processors[..self.processors_in_use.load(Relaxed)];
        in_use.iter().filter_map(|processor| processor.get().map(Box::as_ref))
    }

    /// Queues a thread for whichever carrier looks first. Safe in a signal handler.
    #[inline(never)]
    fn inject(&self, thread: Runnable) {
        self.injector.push(thread);
        self.wake_a_carrier();
    }

    #[inline]
    fn wake_a_carrier(&self) {
        if self.idle.claim_wake() && !self.standby.call() {
            self.reactor.wake_one();
        }
    }

    /// Wakes a carrier for threads that the caller will get to anyway, unless cores are short.
    #[inline]
    fn call_for_help(&self) {
        if self.idle.sleepers() > self.crowding.resting() {
            self.wake_a_carrier();
        }
    }

    /// Whether more carriers are awake than the cores have room for.
    fn is_overstaffed(&self) -> bool {
        self.idle.sleepers() < self.crowding.resting()
    }

    /// Whether a socket's event could go unnoticed, since no carrier sleeps in the reactor.
    fn needs_a_poller(&self) -> bool {
        self.idle.sleepers() <= self.standby.len() && self.reactor.has_sources()
    }

    /// One carrier is always left to poll.
    fn most_on_standby(&self) -> usize {
        self.parallelism - 1
    }

    fn close_standby(&self) {
        if self.standby.close() {
            self.reactor.wake_one();
        }
    }

    fn is_idle(&self) -> bool {
        self.idle.sleepers() >= self.staffed.load(SeqCst)
    }
}
