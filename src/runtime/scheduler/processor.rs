//! The right to run virtual threads, and how it passes between carriers.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use super::probe::Probe;
use super::run_queue::{End, Glance, RunQueue, VACANT};
use super::runnable::Runnable;
use super::spares::Badge;
use super::{Scheduler, tally};
use crate::driver::Backend;
use crate::runtime::Lock;
use crate::runtime::io::Batch;

/// How many lone threads in a row wake another carrier, after one had to be stolen.
const EAGER_WAKES: u8 = 2;

/// Aligned so that processors share no cache line, and ordered so that a switch touches few.
#[repr(C, align(128))]
pub(super) struct Processor {
    pub(super) queue: RunQueue<Runnable>,
    /// The owner should do its chores before the next thread.
    pub(super) chores_due: AtomicBool,
    /// The running thread should give way at its next call into vstd.
    pub(super) slice_spent: AtomicBool,
    eager_wakes: AtomicU8,
    was_search_futile: AtomicBool,
    /// An extra that steals nothing, so that its carrier is free for timers and sockets.
    pub(super) is_sentry: AtomicBool,
    /// A hint that the owner is asleep in the reactor, or on standby.
    pub(super) sleeps: AtomicBool,
    pub(super) index: usize,
    /// The turn of a thread that is in a call which may block.
    pub(super) may_block: AtomicU64,
    /// How often an owner has run out of work, and seen to it that the sockets were polled.
    pub(super) naps: AtomicU64,
    /// The last refresh that an owner carried out.
    pub(super) refreshed: AtomicU64,
    pub(super) batch: Batch,
    pub(super) carrier: Lock<Option<Arc<Badge>>>,
}

impl Processor {
    pub(super) fn new(index: usize, backend: Backend) -> Processor {
        Processor {
            queue: RunQueue::new(),
            chores_due: AtomicBool::new(false),
            slice_spent: AtomicBool::new(false),
            eager_wakes: AtomicU8::new(1),
            was_search_futile: AtomicBool::new(false),
            is_sentry: AtomicBool::new(false),
            sleeps: AtomicBool::new(false),
            index,
            may_block: AtomicU64::new(0),
            naps: AtomicU64::new(0),
            refreshed: AtomicU64::new(0),
            batch: Batch::new(backend),
            carrier: Lock::new(None),
        }
    }

    #[inline]
    pub(super) fn has_waiting_work(&self) -> bool {
        self.queue.glance().len != 0 || self.batch.len() != 0
    }

    pub(super) fn note_nap(&self) {
        self.naps.store(self.naps.load(Relaxed) + 1, Relaxed);
    }

    /// Whether to wake a carrier now that `queued` threads wait here. For a single one, usually
    /// not: the thread that queued it is about to block, and the two are faster on one carrier.
    #[inline]
    pub(super) fn is_worth_a_wake(&self, queued: usize) -> bool {
        if self.was_search_futile() {
            return false;
        }
        let eager_wakes = self.eager_wakes.load(Relaxed);
        let is_eager = queued == 1 && eager_wakes != 0 && self.queue.glance().is_running();
        if is_eager {
            self.eager_wakes.store(eager_wakes - 1, Relaxed);
        }
        queued > 1 || is_eager
    }

    #[inline]
    pub(super) fn was_search_futile(&self) -> bool {
        self.was_search_futile.load(Relaxed)
    }

    /// If the owner is at work, threads here go on after they wake another, so help them sooner.
    /// If it is not, the thief may only have taken its core, and calling another would repeat that.
    pub(super) fn note_theft(&self) {
        let owner = self.carrier.lock().clone();
        let is_at_work = owner.is_some_and(|it| it.probe.get().is_some_and(Probe::is_on_a_core));
        self.eager_wakes.store(if is_at_work { EAGER_WAKES } else { 0 }, Relaxed);
        self.was_search_futile.store(!is_at_work, Relaxed);
    }

    /// Threads here run so soon that a carrier came for nothing.
    pub(super) fn note_futile_search(&self) {
        self.was_search_futile.store(true, Relaxed);
    }

    /// Lets the processor find out again whether calling for help pays.
    pub(super) fn allow_another_try(&self) {
        self.was_search_futile.store(false, Relaxed);
        if self.eager_wakes.load(Relaxed) == 0 {
            self.eager_wakes.store(1, Relaxed);
        }
    }
}

impl Scheduler {
    pub(super) fn is_extra(&self, processor: &Processor) -> bool {
        processor.index >= self.parallelism
    }

    /// Gives `processor` to a spare carrier, unless its turn is no longer `turn` or no carrier can
    /// be had. Whoever owned it finds out at its next visit to the queue.
    pub(super) fn hand_over(&'static self, processor: &'static Processor, turn: u64) -> bool {
        let Some(spare) = self.spares.hire(self) else { return false };
        let mut carrier = processor.carrier.lock();
        if !processor.queue.transfer(turn, spare.id) {
            self.spares.put_back(spare);
            return false;
        }
        self.crowding.note_handover();
        let former = carrier.replace(spare.clone());
        drop(carrier);
        spare.assign(processor.index);
        former.inspect(|former| tally::note_replacement(former.id, turn));
        true
    }

    /// Puts a vacant processor to work. Only the start-up and the monitor call this.
    pub(super) fn staff_another(&'static self, as_sentry: bool) -> bool {
        let mut all = self.processors.iter().enumerate().map(|(index, processor)| {
            &**processor.get_or_init(|| Box::new(Processor::new(index, self.backend)))
        });
        let Some(vacant) = all.find(|processor| processor.queue.owner() == VACANT) else {
            return false;
        };
        vacant.is_sentry.store(as_sentry, Relaxed);
        self.processors_in_use.fetch_max(vacant.index + 1, Relaxed);
        self.staffed.fetch_add(1, SeqCst);
        let staffed = self.hand_over(vacant, vacant.queue.glance().turn);
        if !staffed {
            self.staffed.fetch_sub(1, SeqCst);
        }
        staffed
    }

    /// Takes an extra processor out of use, unless its turn has changed since `seen`.
    pub(super) fn vacate(&self, processor: &Processor, seen: Glance) -> bool {
        let former = processor.queue.owner();
        if !processor.queue.transfer(seen.turn, VACANT) {
            return false;
        }
        tally::note_replacement(former, seen.turn);
        if self.staffed.fetch_sub(1, SeqCst) == self.parallelism + 1 {
            // The others may have slept since before the parked threads began, and take no signals.
            self.wake_a_carrier();
        }
        let mut left = Vec::with_capacity(processor.queue.glance().len);
        processor.queue.steal(usize::MAX, End::Front, &mut left);
        left.into_iter().for_each(|thread| self.inject(thread));
        processor.batch.flush();
        true
    }

    /// Stops others from looking at vacant extras. Only the monitor calls this.
    pub(super) fn forget_vacant_extras(&self) {
        let staffed = self.processors().filter(|processor| processor.queue.owner() != VACANT);
        let in_use = staffed.last().map_or(0, |processor| processor.index + 1);
        self.processors_in_use.store(in_use.max(self.parallelism), Relaxed);
    }
}
