//! What all carriers share, and how work finds one that sleeps.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

use super::deferred_free::DeferredFree;
use super::driver::Driver;
use super::group::{self, Group};
use super::idle::SleepyGroups;
use super::idle_mask::IdleMask;
use super::injector::Injector;
use super::metrics;
use super::monitor_alarm::{Clock, MonitorAlarm};
use super::processor::Processor;
use super::run_queue::{End, Glance, VACANT};
use super::spares::Spares;
use super::spinners::Spinners;
use crate::rt::task::header::Task;
use crate::rt::task::hold::Inspectors;
use crate::rt::task::lock::Lock;
use crate::rt::task::runnable::Runnable;
use crate::rt::tuning::MOST_EXTRAS;
use crate::sys::fork;
use crate::sys::notify::Notify;
use crate::sys::signal_mask::Mask;

pub(crate) static SCHEDULER: OnceLock<&'static Scheduler> = OnceLock::new();
pub(crate) static DEFERRED_FREE: DeferredFree<Runnable> = DeferredFree::new();
pub(crate) static INSPECTORS: Inspectors = Inspectors::new();

/// What the layers above do for a virtual thread.
#[derive(Clone, Copy)]
pub(crate) struct Life {
    /// Its whole life, given its task and the message for `enter`.
    pub(crate) main: extern "C" fn(*const (), usize),
    /// Tells its joiner that it has ended, if `note_end` left that to the carrier.
    pub(crate) finish: unsafe fn(NonNull<Task>),
    /// Makes the calling thread, which has just been bound, a platform thread.
    pub(crate) settle: fn(),
}

pub(crate) struct Scheduler {
    pub(crate) parallelism: usize,
    pub(crate) cores: usize,
    pub(crate) life: Life,
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) groups: Box<[Group]>,
    /// Each is made when it is first staffed. Those beyond the parallelism are *extras*.
    pub(crate) processors: Box<[OnceLock<Box<Processor>>]>,
    /// No processor from this index on has a carrier.
    pub(crate) processors_in_use: AtomicUsize,
    pub(crate) extras: AtomicUsize,
    pub(crate) oversubscription: Oversubscription,
    pub(crate) injector: CachePadded<Injector<Runnable>>,
    pub(crate) sleepy_groups: CachePadded<SleepyGroups>,
    pub(crate) spares: Spares,
    pub(crate) spinners: Spinners,
    pub(crate) monitor: CachePadded<MonitorAlarm>,
    pub(crate) scavenger: Notify,
    pub(crate) refreshes: AtomicU64,
    pub(crate) refreshing: Lock<()>,
    pub(crate) idle_mask: IdleMask,
    /// How many threads have yet to see every carrier put that on.
    pub(crate) mask_reviews: AtomicUsize,
}

/// Whether more carriers are at work than the parallelism, because many threads block or spin. A
/// carrier then has no core to itself, and the next thread is likely to keep it for long.
#[derive(Default)]
pub(crate) struct Oversubscription(AtomicBool);

impl Oversubscription {
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Only the monitor's policy on extras calls this.
    pub(crate) fn set(&self, is_on: bool) {
        if self.is_on() != is_on {
            self.0.store(is_on, Relaxed);
        }
    }
}

/// The scheduler, if it has started and this is not a child process, which has no carriers.
#[inline]
pub(crate) fn scheduler() -> Option<&'static Scheduler> {
    SCHEDULER.get().copied().filter(|_| fork::has_claimed())
}

/// How many processors there can be.
pub(crate) fn most_processors(parallelism: usize, max_carriers: usize) -> usize {
    (parallelism + MOST_EXTRAS).min(max_carriers)
}

impl Scheduler {
    pub(crate) fn new(
        parallelism: usize,
        max_carriers: usize,
        driver: Arc<dyn Driver>,
        monitor_clock: Box<dyn Clock>,
        life: Life,
    ) -> Scheduler {
        Scheduler {
            parallelism,
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            life,
            driver,
            groups: (0..group::count_for(parallelism))
                .map(|it| Group::new(it, parallelism))
                .collect(),
            processors: (0..most_processors(parallelism, max_carriers))
                .map(|_| OnceLock::new())
                .collect(),
            processors_in_use: 0.into(),
            extras: 0.into(),
            oversubscription: Oversubscription::default(),
            injector: Injector::new().into(),
            sleepy_groups: SleepyGroups::new().into(),
            spares: Spares::new(parallelism, max_carriers),
            spinners: Spinners::new(parallelism),
            monitor: MonitorAlarm::new(monitor_clock).into(),
            scavenger: Notify::new(),
            refreshes: 0.into(),
            mask_reviews: 0.into(),
            refreshing: Lock::new(()),
            idle_mask: IdleMask::new(Mask::of_calling_thread()),
        }
    }

    pub(crate) fn processor(&self, index: usize) -> Option<&Processor> {
        self.processors.get(index)?.get().map(Box::as_ref)
    }

    pub(crate) fn processors(&self) -> impl Iterator<Item = &Processor> + Clone {
        (0..self.processors_in_use.load(Relaxed)).filter_map(|index| self.processor(index))
    }

    pub(crate) fn is_extra(&self, processor: &Processor) -> bool {
        processor.index >= self.parallelism
    }

    /// Queues a thread for whichever carrier looks first. Safe in a signal handler.
    #[inline(never)]
    pub(crate) fn inject(&self, thread: Runnable) {
        self.injector.push(thread);
        self.wake_a_carrier();
    }

    pub(crate) fn wake_a_carrier(&self) {
        self.group_to_wake(&self.groups[0]).inspect(|group| self.wake_in(group));
    }

    /// Wakes a carrier for threads that `processor` will get to anyway, unless cores are short.
    #[inline(always)]
    pub(crate) fn call_for_help(&self, processor: &Processor) {
        if self.sleepy_groups.may_have_any() {
            self.call_a_sleeper(processor);
        }
    }

    #[inline(never)]
    fn call_a_sleeper(&self, processor: &Processor) {
        if let Some(group) = self.group_to_wake(processor.group).filter(|group| group.has_help()) {
            if group.caller.load(Relaxed) != processor.index {
                group.caller.store(processor.index, Relaxed);
            }
            self.wake_in(group);
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.groups.iter().all(Group::is_idle)
    }

    pub(crate) fn has_sleeper(&self) -> bool {
        self.sleepy_groups.candidates().any(|index| self.groups[index].idle.sleepers() != 0)
    }

    /// A group with a sleeper, `preferred` if it has one.
    #[inline]
    fn group_to_wake<'a>(&'a self, preferred: &'a Group) -> Option<&'a Group> {
        if preferred.idle.sleepers() != 0 {
            return Some(preferred);
        }
        let found = self.sleepy_groups.find(|index| &self.groups[index].idle);
        found.map(|index| &self.groups[index])
    }

    #[inline]
    fn wake_in(&self, group: &Group) {
        if group.idle.claim_wake() && !group.standby.call() {
            self.driver.wake_one(group.index);
        }
    }

    /// Whether a socket's event could go unnoticed, since no carrier of `group` sleeps in its poller.
    pub(crate) fn needs_a_poller(&self, group: &Group) -> bool {
        group.idle.sleepers() <= group.standby.len() && self.driver.has_sockets(group.index)
    }

    pub(crate) fn close_standby(&self, group: &Group) {
        if group.standby.close() {
            self.driver.wake_one(group.index);
        }
    }

    /// Takes an extra processor out of use, unless its turn has changed since `seen`.
    pub(crate) fn vacate(&self, processor: &Processor, seen: Glance) -> bool {
        let former = processor.queue.owner();
        if !processor.queue.transfer(seen.turn, VACANT) {
            return false;
        }
        metrics::note_replacement(former, seen.turn);
        processor.group.staffed.fetch_sub(1, SeqCst);
        if self.extras.fetch_sub(1, SeqCst) == 1 {
            // The others may have slept since before the parked threads began, and take no signals.
            self.wake_a_carrier();
        }
        let mut left = Vec::with_capacity(processor.queue.glance().len);
        processor.queue.steal(usize::MAX, End::Front, &mut left);
        left.into_iter().for_each(|thread| self.inject(thread));
        self.driver.flush(processor);
        true
    }
}
