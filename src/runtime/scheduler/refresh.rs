//! Reaches every carrier, asleep or busy, for what only it can do to itself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::run_queue::VACANT;
use super::search::Seeker;
use super::tally::{self, CarrierView};
use super::{Scheduler, current_carrier};
use crate::runtime::Lock;

/// A carrier that is stuck cannot answer a refresh, and one may not be replaceable.
pub(super) const REFRESH_LIMIT: Duration = Duration::from_millis(200);
pub(super) const REFRESH_PAUSE: Duration = Duration::from_micros(20);

#[derive(Default)]
pub(super) struct Refresh {
    count: AtomicU64,
    in_progress: Lock<()>,
}

impl Scheduler {
    /// Has every other carrier with a processor drop its caches and take on the idle signal mask,
    /// and waits for those that are becoming spares.
    #[cold]
    pub(super) fn refresh_carriers(&self) {
        let (own, in_progress) = (current_carrier(), &self.refresh.in_progress);
        // A carrier must not wait for a refresh that is waiting for it.
        let turn = if own.is_some() { in_progress.try_lock() } else { Some(in_progress.lock()) };
        let Some(_in_progress) = turn else { return };
        let asked = self.refresh.count.fetch_add(1, SeqCst) + 1;
        let start = Instant::now();
        self.reactor.with_broadcast(|| {
            for processor in self.processors() {
                while processor.refreshed.load(SeqCst) != asked
                    && processor.queue.owner() != VACANT
                    && Some(processor.queue.owner()) != own
                    && start.elapsed() < REFRESH_LIMIT
                {
                    processor.chores_due.store(true, Relaxed);
                    self.close_standby();
                    thread::sleep(REFRESH_PAUSE);
                }
            }
        });
        // A carrier with neither a processor nor a thread is about to block every signal.
        let is_late = |it: &CarrierView| !it.has_processor && !it.is_busy() && it.wears_a_mask;
        while tally::carriers().iter().any(is_late) && start.elapsed() < REFRESH_LIMIT {
            thread::sleep(REFRESH_PAUSE);
        }
    }
}

impl Seeker<'_> {
    pub(super) fn refresh_if_asked(&mut self) {
        let asked = self.scheduler.refresh.count.load(SeqCst);
        if self.processor.refreshed.load(Relaxed) != asked {
            self.carrier.wear_idle_mask();
            self.carrier.release_caches();
            self.processor.queue.shrink(&self.carrier.key);
            self.processor.refreshed.store(asked, SeqCst);
        }
    }
}
