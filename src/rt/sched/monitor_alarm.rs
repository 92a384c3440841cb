//! Lets the monitor sleep while the carriers do, and through brief spells of work that come seldom.
//!
//! | State | The monitor | Next |
//! |---|---|---|
//! | `BUSY` | is awake, and threads have run since it looked | `QUIET`, by its next look |
//! | `QUIET` | is awake, and none has | `BUSY`, by a carrier; `ASLEEP`, by the monitor |
//! | `ASLEEP` | sleeps, with its alarm off | `SET`, by a carrier that begins to run threads |
//! | `SET` | sleeps, with its alarm set | `BUSY`, as it wakes; `ASLEEP`, by the last carrier to sleep |
//!
//! Every change from `ASLEEP` or `SET` is made under the lock, together with any of the alarm.
//!
//! No thread runs unwatched. A carrier stops counting as a sleeper, and then reads the state. Whoever
//! writes `QUIET` or `ASLEEP` then reads those counts. So one of them sees the other.

use std::time::{Duration, Instant};

use crate::rt::task::lock::Lock;
use crate::rt::tuning::{LONGEST_TICK, SPARSE_WORK};
use crate::sys::atomic::Ordering::{Relaxed, SeqCst};
use crate::sys::atomic::{AtomicU32, fence};

const BUSY: u32 = 0;
const SET: u32 = 1;
const QUIET: u32 = 2;
const ASLEEP: u32 = 3;

/// What the monitor sleeps on.
pub(crate) trait Clock: Send + Sync {
    /// Replaces any earlier setting.
    fn set(&self, delay: Option<Duration>);

    /// Returns when it rings, or earlier.
    fn wait(&self);
}

pub(crate) struct MonitorAlarm {
    state: AtomicU32,
    /// When the monitor was last left asleep. `None` if it is to hear the alarm that is set.
    idle_since: Lock<Option<Instant>>,
    clock: Box<dyn Clock>,
}

impl MonitorAlarm {
    pub(crate) fn new(clock: Box<dyn Clock>) -> MonitorAlarm {
        MonitorAlarm { state: AtomicU32::new(QUIET), idle_since: Lock::new(None), clock }
    }

    /// For a carrier that begins a run of threads.
    #[inline]
    pub(crate) fn note_work(&self) {
        if self.state.load(SeqCst) > SET
            && self.state.compare_exchange(QUIET, BUSY, SeqCst, SeqCst) == Err(ASLEEP)
        {
            self.set();
        }
    }

    #[cold]
    fn set(&self) {
        let mut idle_since = self.idle_since.lock();
        if self.state.compare_exchange(ASLEEP, SET, SeqCst, Relaxed).is_ok() {
            idle_since.take_if(|since| since.elapsed() < SPARSE_WORK);
            self.clock.set(Some(LONGEST_TICK));
        }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.state.load(Relaxed) == SET
    }

    /// For a carrier that has come to count as a sleeper, and may have left a task for the monitor.
    #[cold]
    pub(crate) fn note_rest(&self, has_task: bool, are_all_idle: impl FnOnce() -> bool) {
        let mut idle_since = self.idle_since.lock();
        if has_task {
            *idle_since = None;
        }
        if idle_since.is_some() && self.state.compare_exchange(SET, ASLEEP, SeqCst, Relaxed).is_ok()
        {
            fence(SeqCst);
            if are_all_idle() {
                self.clock.set(None);
                *idle_since = Some(Instant::now());
            } else {
                self.state.store(SET, SeqCst);
            }
        }
    }

    /// For the monitor: whether threads have run since the last call.
    pub(crate) fn take_work(&self) -> bool {
        let has_work = self.state.swap(QUIET, SeqCst) == BUSY;
        fence(SeqCst);
        has_work
    }

    /// For the monitor, once it has found no work and every carrier idle. Says whether it slept.
    pub(crate) fn sleep(&self) -> bool {
        let mut idle_since = self.idle_since.lock();
        if self.state.compare_exchange(QUIET, ASLEEP, SeqCst, Relaxed).is_err() {
            return false;
        }
        *idle_since = Some(Instant::now());
        loop {
            drop(idle_since);
            self.clock.wait();
            idle_since = self.idle_since.lock();
            if self.state.compare_exchange(SET, BUSY, SeqCst, Relaxed).is_ok() {
                return true;
            }
        }
    }
}
