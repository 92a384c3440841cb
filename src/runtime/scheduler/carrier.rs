//! An OS thread that runs virtual threads, and its life from start to retirement.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Instant;

use super::probe::Probe;
use super::processor::Processor;
use super::run_queue::{Key, Place};
use super::runnable::Runnable;
use super::search::Seeker;
use super::shelf::Shelf;
use super::signal_mask::Mask;
use super::spares::Badge;
use super::tally::{self, Tally};
use super::{Scheduler, census, switch};
use crate::context::Host;
use crate::runtime::current::Pin;
use crate::runtime::record;

/// Thread ids that a carrier takes at once, so that spawns on different cores share no counter.
const ID_BATCH: u64 = 64;

/// Lives on the carrier's stack. Only the carrier and the thread mounted on it use it.
pub(super) struct Carrier {
    pub(super) scheduler: &'static Scheduler,
    pub(super) key: Key,
    pub(super) host: Host,
    pub(super) shelf: Shelf,
    pub(super) tally: Tally,
    /// The processor that this carrier was given last. It may have been taken away since.
    processor: Cell<&'static Processor>,
    pub(super) switches_until_chores: Cell<u32>,
    pub(super) batch_began: Cell<Instant>,
    /// The thread that ended here last. The allocator must not see it freed under the next
    /// thread's thread-locals, since that one may be waiting inside the allocator.
    pub(super) ended: Cell<Option<Runnable>>,
    /// The thread that has just ended left it to the carrier to tell its joiner.
    pub(super) announces_end: Cell<bool>,
    signal_mask: Cell<Mask>,
    unused_ids: Cell<(NonZero<u64>, u64)>,
}

pub(super) fn main(scheduler: &'static Scheduler, badge: Arc<Badge>) {
    let _never_unmounts = Pin::new();
    let probe = badge.probe.get_or_init(Probe::of_calling_thread);
    let host = Host::new(probe.housekeeping.clone());
    let processor = |index: usize| &**scheduler.processors[index].get().expect("it was assigned");
    let Some(first) = scheduler.spares.await_assignment(&badge) else { return };
    let carrier = Carrier {
        scheduler,
        key: Key::new(badge.id),
        host,
        shelf: Shelf::new(),
        tally: Tally::default(),
        processor: Cell::new(processor(first)),
        switches_until_chores: Cell::new(0),
        batch_began: Cell::new(Instant::now()),
        ended: Cell::new(None),
        announces_end: Cell::new(false),
        signal_mask: Cell::new(Mask::ALL),
        unused_ids: Cell::new((NonZero::<u64>::MIN, 0)),
    };
    let _listing = carrier.tally.list(badge.id);
    loop {
        switch::as_carrier(&carrier, || carrier.work());
        carrier.end_pinned_stay();
        carrier.release_caches();
        scheduler.janitor.ring();
        scheduler.monitor.note_return(&badge);
        scheduler.spares.put_back(badge.clone());
        let Some(next) = scheduler.spares.await_assignment(&badge) else { return };
        carrier.processor.set(processor(next));
    }
}

impl Carrier {
    /// Runs threads until the processor is lost.
    fn work(&self) {
        let mut seeker = Seeker::new(self);
        while let Some(thread) = seeker.next_thread() {
            self.run_from(thread);
            self.ended.take().into_iter().for_each(census::retire);
        }
        // The last thread may have added a request after the new owner looked.
        self.processor().batch.flush();
    }

    #[inline]
    pub(super) fn processor(&self) -> &'static Processor {
        self.processor.get()
    }

    #[inline]
    pub(super) fn owned_processor(&self) -> Option<&'static Processor> {
        Some(self.processor()).filter(|processor| processor.queue.owner() == self.key.id)
    }

    /// Queues a thread on this carrier's processor if it can. Never waits or allocates.
    #[inline]
    pub(super) fn enqueue(&self, thread: Runnable, place: Place) {
        if let Err(thread) = self.try_enqueue(thread, place) {
            self.scheduler.inject(thread);
        }
    }

    #[inline(always)]
    pub(super) fn try_enqueue(&self, thread: Runnable, place: Place) -> Result<(), Runnable> {
        let processor = self.processor();
        let queued = processor.queue.push(&self.key, thread, place)?;
        if processor.is_worth_a_wake(queued) {
            self.scheduler.call_for_help();
        }
        Ok(())
    }

    /// Queues all of `threads`, however many they are.
    pub(super) fn enqueue_all(&self, threads: &mut Vec<Runnable>) {
        self.processor().queue.append(&self.key, threads);
        threads.drain(..).for_each(|thread| self.scheduler.inject(thread));
    }

    pub(super) fn release_caches(&self) {
        self.host.release_cache();
        self.shelf.clear();
    }

    /// Counts a switch, and says whether it is time for the chores instead.
    #[inline]
    pub(super) fn are_chores_due(&self) -> bool {
        let left = self.switches_until_chores.get();
        self.switches_until_chores.set(left.saturating_sub(1));
        left == 0 || self.processor().chores_due.load(Relaxed)
    }

    #[inline]
    pub(super) fn signal_mask(&self) -> Mask {
        self.signal_mask.get()
    }

    #[inline]
    pub(super) fn set_signal_mask(&self, mask: Mask) {
        if self.signal_mask.get() != mask {
            self.signal_mask.set(mask);
            mask.apply();
            self.tally.wears_a_mask.store(mask != Mask::ALL, Release);
        }
    }

    /// For a carrier that has just run a thread. One that already blocks everything goes on doing so.
    #[inline]
    pub(super) fn shed_thread_mask(&self) {
        if self.signal_mask.get() != Mask::ALL {
            self.set_signal_mask(self.scheduler.idle_mask.get());
        }
    }

    pub(super) fn wear_idle_mask(&self) {
        let idle_mask = &self.scheduler.idle_mask;
        if self.signal_mask.get() != idle_mask.get() {
            // Whoever closes the mask next must know to wait for this carrier.
            self.set_signal_mask(idle_mask.with(|mask| {
                self.tally.wears_a_mask.fetch_or(mask != Mask::ALL, Relaxed);
                mask
            }));
        }
    }

    /// For a carrier that has lost its processor, and is done with its thread.
    #[cold]
    #[inline(never)]
    pub(super) fn end_pinned_stay(&self) {
        tally::note_return(self.key.id);
        self.set_signal_mask(Mask::ALL);
    }

    #[inline]
    pub(super) fn take_thread_id(&self) -> NonZero<u64> {
        let (id, count) = match self.unused_ids.get() {
            (_, 0) => (record::take_ids(ID_BATCH), ID_BATCH),
            unused => unused,
        };
        self.unused_ids.set((id.saturating_add(1), count - 1));
        id
    }
}
