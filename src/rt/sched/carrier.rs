//! An OS thread that runs virtual threads, as it and the thread mounted on it see it.

use std::alloc::Layout;
use std::cell::Cell;
use std::num::NonZero;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::free_list::FreeLists;
use super::metrics::{self, Metrics};
use super::processor::Processor;
use super::run_queue::{Key, Place};
use super::scheduler::{DEFERRED_FREE, Scheduler};
use crate::context::{self, Host, Housekeeping};
use crate::rt::task::header::{self, Task};
use crate::rt::task::mount;
use crate::rt::task::runnable::Runnable;
use crate::rt::tuning::ID_BATCH;
use crate::sys::signal_mask::Mask;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Shared,
    /// It is one thread's own, and runs no other.
    Bound {
        has_strangers_children: bool,
    },
}

/// Lives on the carrier's stack. Only the carrier and the thread mounted on it use it.
#[repr(C)]
pub(crate) struct Carrier {
    /// First, since that is all that the layer below knows of a carrier.
    housekeeping: Housekeeping,
    pub(crate) scheduler: &'static Scheduler,
    /// The processor that this carrier was given last. It may have been taken away since.
    pub(crate) processor: Cell<&'static Processor>,
    pub(crate) key: Key,
    pub(crate) switches_until_maintenance: Cell<u32>,
    /// When the present turn began, if maintenance follows it and wants to know its length.
    pub(crate) timed_turn: Cell<Option<Instant>>,
    /// The thread that has just ended left it to the carrier to tell its joiner.
    pub(crate) announces_end: Cell<bool>,
    pub(crate) role: Cell<Role>,
    signal_mask: Cell<Mask>,
    departures_reviewed: Cell<u64>,
    /// The thread that ended here last. The allocator must not see it freed under the next
    /// thread's thread-locals, since that one may be waiting inside the allocator.
    pub(crate) ended: Cell<Option<Runnable>>,
    pub(crate) metrics: Metrics,
    pub(crate) batch_began: Cell<Instant>,
    unused_ids: Cell<(NonZero<u64>, u64)>,
    free_lists: FreeLists,
    pub(crate) host: Host,
}

/// Calls `f`, which must not suspend, with the carrier under the caller.
#[inline]
pub(crate) fn with_carrier<R>(f: impl FnOnce(Option<&Carrier>) -> R) -> R {
    // SAFETY: the pointer is set only while the caller runs on that carrier's OS thread, above the
    // frame that owns it. Callers that might wait are pinned, so they stay there.
    f(mount::carrier().map(|carrier| unsafe { carrier.cast().as_ref() }))
}

impl Carrier {
    pub(crate) fn new(
        scheduler: &'static Scheduler,
        id: usize,
        host: Host,
        processor: &'static Processor,
    ) -> Carrier {
        Carrier {
            housekeeping: host.housekeeping.clone(),
            scheduler,
            processor: Cell::new(processor),
            key: Key::new(id),
            switches_until_maintenance: Cell::new(0),
            timed_turn: Cell::new(None),
            announces_end: Cell::new(false),
            role: Cell::new(Role::Shared),
            signal_mask: Cell::new(Mask::ALL),
            departures_reviewed: Cell::new(0),
            ended: Cell::new(None),
            metrics: Metrics::default(),
            batch_began: Cell::new(Instant::now()),
            unused_ids: Cell::new((NonZero::<u64>::MIN, 0)),
            free_lists: FreeLists::new(),
            host,
        }
    }

    /// Runs `f` on the carrier's own stack. The wakers that it fires find the carrier's processor if
    /// `is_findable`, and otherwise go to the injector.
    pub(crate) fn set_findable_during<R>(&self, is_findable: bool, f: impl FnOnce() -> R) -> R {
        let before = mount::carrier().map_or(ptr::null(), |it| it.as_ptr().cast_const());
        // SAFETY: a carrier is not `Sync`, so it is the caller's, and the borrow outlasts the setting.
        unsafe {
            mount::set_carrier(if is_findable { ptr::from_ref(self).cast() } else { ptr::null() })
        };
        let result = f();
        // SAFETY: it was valid, and an outer call still borrows it.
        unsafe { mount::set_carrier(before) };
        result
    }

    #[inline]
    pub(crate) fn processor(&self) -> &'static Processor {
        self.processor.get()
    }

    #[inline]
    pub(crate) fn owned_processor(&self) -> Option<&'static Processor> {
        Some(self.processor()).filter(|processor| processor.queue.owner() == self.key.id)
    }

    /// Queues a thread on this carrier's processor if it can. Never waits or allocates.
    #[inline]
    pub(crate) fn enqueue(&self, thread: Runnable, place: Place) {
        if let Err(thread) = self.try_enqueue(thread, place) {
            self.scheduler.inject(thread);
        }
    }

    #[inline(always)]
    pub(crate) fn try_enqueue(&self, thread: Runnable, place: Place) -> Result<(), Runnable> {
        let processor = self.processor();
        let queued = processor.queue.push(&self.key, thread, place)?;
        if processor.is_worth_a_wake(queued) {
            self.scheduler.call_for_help(processor);
        }
        Ok(())
    }

    /// Queues all of `threads`, however many they are.
    pub(crate) fn enqueue_all(&self, threads: &mut Vec<Runnable>) {
        self.processor().queue.append(&self.key, threads);
        threads.drain(..).for_each(|thread| self.scheduler.inject(thread));
    }

    pub(crate) fn release_caches(&self) {
        self.host.release_cache();
        self.free_lists.clear();
    }

    /// Counts a switch, and says whether it is time for maintenance instead.
    #[inline]
    pub(crate) fn is_maintenance_due(&self) -> bool {
        let left = self.switches_until_maintenance.get();
        self.switches_until_maintenance.set(left.saturating_sub(1));
        left == 0 || self.processor().maintenance_due.load(Relaxed)
    }

    #[inline]
    pub(crate) fn signal_mask(&self) -> Mask {
        self.signal_mask.get()
    }

    #[inline]
    pub(crate) fn set_signal_mask(&self, mask: Mask) {
        if self.signal_mask.get() != mask {
            self.change_signal_mask(mask);
        }
    }

    #[cold]
    #[inline(never)]
    fn change_signal_mask(&self, mask: Mask) {
        self.expect_signal_mask(mask);
        mask.apply();
        self.note_signal_mask(mask);
    }

    fn expect_signal_mask(&self, mask: Mask) {
        self.metrics.note_mask(Mask(mask.0 & self.signal_mask().0), self.processor().group.index);
    }

    /// Records a mask that the kernel has already.
    pub(super) fn note_signal_mask(&self, mask: Mask) {
        self.signal_mask.set(mask);
        self.metrics.note_mask(mask, self.processor().group.index);
    }

    /// For a carrier that has just run a thread. One that already blocks everything goes on doing so.
    #[inline]
    pub(crate) fn shed_thread_mask(&self) {
        if self.signal_mask.get() != Mask::ALL {
            self.wear_idle_mask();
        }
    }

    pub(crate) fn wear_idle_mask(&self) {
        let idle_mask = &self.scheduler.idle_mask;
        if self.signal_mask.get() != idle_mask.get() {
            self.set_signal_mask(idle_mask.with(|mask| {
                // The next review must know to wait for this carrier.
                self.expect_signal_mask(mask);
                mask
            }));
        }
    }

    /// Whether the idle mask may let through more than it has to, by what ran here since the last call.
    pub(crate) fn take_need_for_review(&self) -> bool {
        let departures = self.metrics.usual_departures.get();
        self.departures_reviewed.replace(departures) != departures
            || self.scheduler.idle_mask.has_unusual()
    }

    /// Counts a virtual thread that has come to have `mask`.
    #[inline(always)]
    pub(super) fn count_arrival(&self, mask: Mask) {
        match &self.scheduler.idle_mask {
            idle_mask if mask == idle_mask.usual => self.metrics.usual_arrivals.add(1),
            idle_mask => idle_mask.note_unusual_arrival(mask),
        }
    }

    #[inline(always)]
    pub(super) fn count_departure(&self, mask: Mask) {
        match &self.scheduler.idle_mask {
            idle_mask if mask == idle_mask.usual => self.metrics.usual_departures.add(1),
            idle_mask => idle_mask.note_unusual_departure(mask),
        }
    }

    /// Stops counting the mounted thread among the virtual ones.
    #[inline(always)]
    pub(super) fn count_end(&self) {
        self.count_departure(self.signal_mask());
        self.metrics.ends.add(1);
        self.metrics.note_unmount();
    }

    /// For a carrier that has lost its processor, and is done with its thread.
    #[cold]
    #[inline(never)]
    pub(crate) fn end_pinned_stay(&self) {
        metrics::note_return(self.key.id);
        self.set_signal_mask(Mask::ALL);
    }

    #[inline]
    pub(crate) fn take_thread_id(&self) -> NonZero<u64> {
        let (id, count) = match self.unused_ids.get() {
            (_, 0) => (header::take_ids(ID_BATCH), ID_BATCH),
            unused => unused,
        };
        self.unused_ids.set((id.saturating_add(1), count - 1));
        id
    }
}

pub(crate) fn current_carrier() -> Option<usize> {
    with_carrier(|carrier| carrier.map(|carrier| carrier.key.id))
}

#[inline]
pub(crate) fn owned_processor() -> Option<&'static Processor> {
    with_carrier(|carrier| carrier?.owned_processor())
}

/// Memory with `layout` that the caller's carrier has kept.
#[inline]
pub(crate) fn take_memory(layout: Layout) -> Option<NonNull<u8>> {
    with_carrier(|carrier| carrier?.free_lists.take(layout))
}

/// Offers a thread's memory to the caller's carrier, and says whether that kept it.
///
/// # Safety
/// The block is the caller's, from the global allocator with `layout`, and held a task.
#[inline]
pub(crate) unsafe fn keep_memory(block: NonNull<u8>, layout: Layout) -> bool {
    // SAFETY: the caller's promise. A task has pointers in it.
    with_carrier(|carrier| carrier.is_some_and(|it| unsafe { it.free_lists.put(block, layout) }))
}

/// Lets go of a thread that has ended, and that neither a stack nor a carrier points to.
#[inline]
pub(crate) fn retire(thread: Runnable) {
    DEFERRED_FREE.retire(thread, Runnable::retire);
}

/// Lets go of the thread that last ended on the caller's carrier.
#[inline]
pub(crate) fn free_last_ended() {
    with_carrier(|carrier| carrier?.ended.take()).into_iter().for_each(retire);
}

/// Counts the end of the calling thread.
///
/// Says whether the caller is to tell its joiner. If not the carrier will, once it has unmapped the
/// stack as a join would.
#[inline(always)]
pub(crate) fn note_end(thread: &Task) -> bool {
    with_carrier(|carrier| {
        thread.scheduling.is_ending.store(true, Relaxed);
        let Some(carrier) = carrier else { return true };
        carrier.count_end();
        if carrier.owned_processor().is_none() {
            carrier.end_pinned_stay();
        }
        carrier.announces_end.set(context::is_memory_scarce());
        !carrier.announces_end.get()
    })
}
