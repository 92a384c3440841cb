//! Reaches carriers, asleep or busy, for what only they can do to themselves.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::thread;
use std::time::Instant;

use super::carrier::current_carrier;
use super::group::Group;
use super::metrics::{self, CarrierView};
use super::run_queue::VACANT;
use super::scheduler::Scheduler;
use crate::rt::tuning::{MASK_NOTICE_TIME, MASK_WAKE_TIME, REFRESH_LIMIT, REFRESH_PAUSE};
use crate::sys::signal_mask::Mask;

impl Scheduler {
    /// The carriers, in order of their ids.
    pub(crate) fn carrier_views(&self) -> Vec<CarrierView> {
        metrics::carriers(self.processors().map(|it| it.queue.owner()))
    }

    /// Has every other carrier with a processor drop its caches and take on the idle signal mask,
    /// and waits for those that are becoming spares.
    #[cold]
    pub(crate) fn refresh_carriers(&self) {
        let own = current_carrier();
        // A carrier must not wait for a refresh that is waiting for it.
        let turn =
            if own.is_some() { self.refreshing.try_lock() } else { Some(self.refreshing.lock()) };
        let Some(_refreshing) = turn else { return };
        let asked = self.refreshes.fetch_add(1, SeqCst) + 1;
        let start = Instant::now();
        self.keeping_awake(self.groups.iter().collect(), || {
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
        // A carrier with neither a processor nor a thread is about to block every signal.
        let is_late = |it: &CarrierView| !it.has_processor && !it.is_busy() && it.wears_a_mask;
        while self.carrier_views().iter().any(is_late) && start.elapsed() < REFRESH_LIMIT {
            thread::sleep(REFRESH_PAUSE);
        }
    }

    /// If no virtual thread is alive, no carrier takes signals by the time this returns.
    #[inline(never)]
    pub(crate) fn block_signals_if_deserted(&self) {
        let idle_mask = &self.idle_mask;
        let is_pending = || idle_mask.get() == Mask::ALL && idle_mask.wearers.load(Acquire) != 0;
        if !self.close_idle_mask() || !is_pending() {
            return;
        }
        let start = Instant::now();
        let pause_until = |limit, pause: &dyn Fn()| {
            while is_pending() && start.elapsed() < limit {
                pause();
            }
        };
        pause_until(MASK_NOTICE_TIME, &thread::yield_now);
        if is_pending() {
            let late = || self.groups.iter().filter(|group| group.mask_wearers.load(Relaxed) != 0);
            self.keeping_awake(late().collect(), || {
                pause_until(MASK_WAKE_TIME, &thread::yield_now);
                pause_until(REFRESH_LIMIT, &|| {
                    late().for_each(|group| self.close_standby(group));
                    thread::sleep(REFRESH_PAUSE);
                });
            });
        }
    }

    fn keeping_awake(&self, groups: Vec<&Group>, wait: impl FnOnce()) {
        for group in &groups {
            self.close_standby(group);
            self.driver.set_broadcast(group.index, true);
        }
        wait();
        groups.iter().for_each(|group| self.driver.set_broadcast(group.index, false));
    }
}
