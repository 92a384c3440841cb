//! Reaches carriers, asleep or busy, for what only they can do to themselves.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;
use std::thread;
use std::time::Instant;

use super::carrier::current_carrier;
use super::group::Group;
use super::metrics::{self, CarrierView};
use super::run_queue::VACANT;
use super::scheduler::Scheduler;
use crate::rt::task::pin::pinned;
use crate::rt::tuning::{MASK_NOTICE_TIME, MASK_WAKE_TIME, REFRESH_LIMIT, REFRESH_PAUSE};
use crate::sys::signal_mask::Mask;

impl Scheduler {
    /// The carriers, in order of their ids.
    pub(crate) fn carrier_views(&self) -> Vec<CarrierView> {
        metrics::carriers(self.processors().map(|it| it.queue.owner()))
    }

    /// Has every other carrier with a processor drop its caches.
    #[cold]
    pub(crate) fn refresh_carriers(&self) {
        let own = current_carrier();
        // A carrier must not wait for a refresh that is waiting for it.
        let turn =
            if own.is_some() { self.refreshing.try_lock() } else { Some(self.refreshing.lock()) };
        let Some(_refreshing) = turn else { return };
        let asked = self.refreshes.fetch_add(1, SeqCst) + 1;
        let start = Instant::now();
        self.keeping_awake(u64::MAX, || {
            for processor in self.processors() {
                while processor.refreshed.load(SeqCst) != asked
                    && processor.queue.owner() != VACANT
                    && Some(processor.queue.owner()) != own
                    && start.elapsed() < REFRESH_LIMIT
                {
                    processor.maintenance_due.store(true, Relaxed);
                    self.close_standby(processor.group);
                    thread::sleep(REFRESH_PAUSE);
                }
            }
        });
    }

    /// By the time this returns, no carrier takes a signal that every virtual thread blocks.
    #[inline(never)]
    pub(crate) fn review_idle_mask(&self) {
        self.mask_reviews.fetch_add(1, Relaxed);
        fence(Release);
        self.idle_mask
            .review(|| metrics::is_usual_mask_in_use(|| self.idle_mask.usual_outside_spawns()));
        self.await_late_carriers();
        self.mask_reviews.fetch_sub(1, Release);
    }

    #[inline(never)]
    fn await_late_carriers(&self) {
        let idle_mask = &self.idle_mask;
        let late = || metrics::groups_that_take(idle_mask.get());
        if late() == 0 {
            return;
        }
        let start = Instant::now();
        let pause_until = |limit, pause: &dyn Fn()| {
            while late() != 0 && start.elapsed() < limit {
                pause();
            }
        };
        pause_until(MASK_NOTICE_TIME, &thread::yield_now);
        self.keeping_awake(late(), || {
            pause_until(MASK_WAKE_TIME, &thread::yield_now);
            pause_until(REFRESH_LIMIT, &|| {
                self.groups_in(late()).for_each(|group| self.close_standby(group));
                thread::sleep(REFRESH_PAUSE);
            });
        });
    }

    /// Reviews the idle mask, if a thread that blocks `mask` could see the difference.
    #[inline]
    pub(crate) fn review_idle_mask_for(&self, mask: Mask) {
        let idle_mask = self.idle_mask.get();
        fence(Acquire);
        if mask.blocks_more_than(idle_mask) {
            pinned(|| self.review_idle_mask());
        } else if mask != Mask(0) && self.mask_reviews.load(Acquire) != 0 {
            pinned(|| self.await_late_carriers());
        }
    }

    fn groups_in(&self, bits: u64) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(move |group| bits & 1 << group.index != 0)
    }

    fn keeping_awake(&self, groups: u64, wait: impl FnOnce()) {
        for group in self.groups_in(groups) {
            self.close_standby(group);
            self.driver.set_broadcast(group.index, true);
        }
        wait();
        self.groups_in(groups).for_each(|group| self.driver.set_broadcast(group.index, false));
    }
}
