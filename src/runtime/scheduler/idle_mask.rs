//! The signal mask of idle carriers, which take signals on behalf of the threads that are parked.
//!
//! It is that of the latest spawn from an OS thread. Once the scheduler is *deserted*, with no
//! virtual thread alive, it blocks everything. So a signal that the program has blocked in each of
//! its threads does not kill it through a carrier.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use crossbeam_utils::CachePadded;

use super::refresh::{REFRESH_LIMIT, REFRESH_PAUSE};
use super::signal_mask::Mask;
use super::{Scheduler, tally};
use crate::runtime::Lock;

/// A carrier that is awake notices a new mask within this time.
const NOTICE_TIME: Duration = Duration::from_micros(3);

/// One that is asleep is usually woken within this, which is about as long as the shortest sleep.
const WAKE_TIME: Duration = Duration::from_micros(100);

pub(super) struct IdleMask {
    /// Written under the lock. A carrier that reads it late is waited for.
    current: CachePadded<AtomicU64>,
    /// The mask of the latest spawn from an OS thread. Such spawns are counted under this lock.
    latest: Lock<Mask>,
}

impl IdleMask {
    pub(super) fn new() -> IdleMask {
        let current = AtomicU64::new(Mask::ALL.0).into();
        IdleMask { current, latest: Lock::new(Mask::of_calling_thread()) }
    }

    #[inline]
    pub(super) fn get(&self) -> Mask {
        Mask(self.current.load(Relaxed))
    }

    /// Keeps the mask from changing during `f`.
    pub(super) fn with<R>(&self, f: impl FnOnce(Mask) -> R) -> R {
        let _latest = self.latest.lock();
        f(self.get())
    }

    /// Blocks everything if the scheduler is deserted, and says whether it is.
    #[inline(never)]
    pub(super) fn close_if_deserted(&self) -> bool {
        self.with(|mask| {
            if mask != Mask::ALL && !tally::is_any_thread_alive() {
                self.current.store(Mask::ALL.0, Relaxed);
            }
            self.get() == Mask::ALL
        })
    }
}

impl Scheduler {
    /// Counts a thread that the calling OS thread is about to queue. By the time this returns, idle
    /// carriers take no signal that `mask` blocks.
    pub(super) fn admit_from_outside(&self, mask: Mask) {
        let mut latest = self.idle_mask.latest.lock();
        tally::note_spawn_from_outside();
        if self.idle_mask.get() != mask {
            self.idle_mask.current.store(mask.0, Relaxed);
        }
        let has_changed = mem::replace(&mut *latest, mask) != mask;
        drop(latest);
        if has_changed {
            self.refresh_carriers();
        }
    }

    /// If no virtual thread is alive, no carrier takes signals by the time this returns.
    #[inline(never)]
    pub(super) fn block_signals_if_deserted(&self) {
        let is_pending = || self.idle_mask.get() == Mask::ALL && tally::is_any_mask_worn();
        if !self.idle_mask.close_if_deserted() || !is_pending() {
            return;
        }
        let start = Instant::now();
        let pause_until = |limit, pause: &dyn Fn()| {
            while is_pending() && start.elapsed() < limit {
                pause();
            }
        };
        pause_until(NOTICE_TIME, &thread::yield_now);
        if is_pending() {
            self.close_standby();
            self.reactor.with_broadcast(|| {
                pause_until(WAKE_TIME, &thread::yield_now);
                pause_until(REFRESH_LIMIT, &|| {
                    self.close_standby();
                    thread::sleep(REFRESH_PAUSE);
                });
            });
        }
    }
}
