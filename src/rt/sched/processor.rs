//! The right to run virtual threads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};

use super::group::Group;
use super::run_queue::RunQueue;
use super::spares::CarrierHandle;
use crate::rt::task::lock::Lock;
use crate::rt::task::runnable::Runnable;
use crate::rt::tuning::EAGER_WAKES;
use crate::sys::procfs::OsThread;

/// Aligned so that processors share no cache line, and ordered so that a switch touches few.
#[repr(C, align(128))]
pub(crate) struct Processor {
    pub(crate) queue: RunQueue<Runnable>,
    /// The owner should do its maintenance before the next thread.
    pub(crate) maintenance_due: AtomicBool,
    /// The running thread should give way at its next call into vstd.
    pub(crate) slice_spent: AtomicBool,
    eager_wakes: AtomicU8,
    was_search_futile: AtomicBool,
    /// An extra that steals nothing, so that its carrier is free for timers and sockets.
    pub(crate) is_poll_only: AtomicBool,
    /// A hint that the owner is asleep in its poller, or on standby.
    pub(crate) sleeps: AtomicBool,
    pub(crate) index: usize,
    pub(crate) group: &'static Group,
    /// How many transfers wait for the driver's next flush.
    pub(crate) transfers: AtomicUsize,
    /// The turn of a thread that is in a call which may block.
    pub(crate) may_block: AtomicU64,
    /// How often an owner has run out of work, and seen to it that the sockets were polled.
    pub(crate) naps: AtomicU64,
    /// The last refresh that an owner carried out.
    pub(crate) refreshed: AtomicU64,
    pub(crate) carrier: Lock<Option<Arc<CarrierHandle>>>,
}

impl Processor {
    pub(crate) fn new(index: usize, group: &'static Group) -> Processor {
        Processor {
            queue: RunQueue::new(),
            maintenance_due: AtomicBool::new(false),
            slice_spent: AtomicBool::new(false),
            eager_wakes: AtomicU8::new(1),
            was_search_futile: AtomicBool::new(false),
            is_poll_only: AtomicBool::new(false),
            sleeps: AtomicBool::new(false),
            index,
            may_block: AtomicU64::new(0),
            naps: AtomicU64::new(0),
            refreshed: AtomicU64::new(0),
            group,
            transfers: AtomicUsize::new(0),
            carrier: Lock::new(None),
        }
    }

    #[inline]
    pub(crate) fn has_waiting_work(&self) -> bool {
        self.queue.glance().len != 0 || self.transfers.load(Relaxed) != 0
    }

    pub(crate) fn note_nap(&self) {
        self.naps.store(self.naps.load(Relaxed) + 1, Relaxed);
    }

    /// Whether to wake a carrier now that `queued` threads wait here. For a single one, usually
    /// not: the thread that queued it is about to block, and the two are faster on one carrier.
    #[inline]
    pub(crate) fn is_worth_a_wake(&self, queued: usize) -> bool {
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
    pub(crate) fn was_search_futile(&self) -> bool {
        self.was_search_futile.load(Relaxed)
    }

    /// If the owner is at work, threads here go on after they wake another, so help them sooner.
    /// If it is not, the thief may only have taken its core, and calling another would repeat that.
    pub(crate) fn note_theft(&self) {
        let owner = self.carrier.lock().clone();
        let is_at_work =
            owner.is_some_and(|it| it.os_thread.get().is_some_and(OsThread::is_on_a_core));
        self.eager_wakes.store(if is_at_work { EAGER_WAKES } else { 0 }, Relaxed);
        self.was_search_futile.store(!is_at_work, Relaxed);
    }

    /// Threads here run so soon that a carrier came for nothing.
    pub(crate) fn note_futile_search(&self) {
        self.was_search_futile.store(true, Relaxed);
    }

    /// Lets the processor find out again whether calling for help pays.
    pub(crate) fn allow_another_try(&self) {
        self.was_search_futile.store(false, Relaxed);
        if self.eager_wakes.load(Relaxed) == 0 {
            self.eager_wakes.store(1, Relaxed);
        }
    }
}
