//! Nudges threads at their deadlines.
//!
//! A thread has at most one timer, and keeps it when its wait ends early. A later wait with a later
//! deadline then costs nothing: the old timer causes one early nudge, and the thread sets a new one.
//! That makes timeouts that never expire nearly free.
//!
//! The reactor's alarm is always set for no later than the earliest timer. Whoever fires timers
//! clears `alarm` before locking the shards, and whoever adds one reads `alarm` after locking its
//! shard, so one of the two sets the alarm for it.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::agenda::Agenda;
use super::{Scheduler, scheduler};
use crate::context;
use crate::runtime::record::ThreadRef;
use crate::runtime::{Lock, current};

/// Nanoseconds since the scheduler started.
type Time = u64;

const NEVER: Time = Time::MAX;

/// Timers that follow one another more closely than this share an alarm.
const COALESCE: Duration = Duration::from_micros(30);

/// A shard's lock is released after this many, so that threads can go on setting timers.
const FIRED_AT_ONCE: usize = 256;

/// Keyed by deadline and thread id.
type Shard = Agenda<(Time, u64), ThreadRef>;

pub(super) struct Timers {
    epoch: Instant,
    shards: Box<[CachePadded<Lock<Shard>>]>,
    /// The deadline for which the reactor's alarm is set. Written under `setting_alarm`.
    alarm: AtomicU64,
    setting_alarm: Lock<()>,
}

#[derive(Clone, Copy)]
struct Timer {
    shard: usize,
    deadline: Instant,
}

thread_local!(static OWN_TIMER: Cell<Option<Timer>> = const { Cell::new(None) });

impl Timers {
    pub(super) fn new(shards: usize) -> Timers {
        Timers {
            epoch: Instant::now(),
            shards: (0..shards).map(|_| CachePadded::default()).collect(),
            alarm: AtomicU64::new(NEVER),
            setting_alarm: Lock::new(()),
        }
    }

    fn time(&self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.epoch).as_nanos().try_into().unwrap_or(NEVER)
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.alarm.load(Relaxed) <= self.time(now)
    }

    fn remove(&self, timer: Timer) {
        current::with_own_record(|record| {
            if record.scheduling.has_timer.load(Acquire) {
                let mut shard = self.shards[timer.shard].lock();
                shard.remove((self.time(timer.deadline), record.id.get()));
                record.scheduling.has_timer.store(false, Relaxed);
            }
        });
    }
}

/// Removes the calling thread's timer, and says whether it ever set one.
#[inline]
pub(super) fn remove_own() -> bool {
    #[inline(never)]
    fn remove() {
        if let (Some(timer), Some(scheduler)) = (OWN_TIMER.take(), scheduler()) {
            scheduler.timers.remove(timer);
        }
    }
    OWN_TIMER.get().map(|_| remove()).is_some()
}

/// Whether the calling thread will be nudged at `deadline` or before. If it has observed its
/// parker, that nudge comes after the sighting.
#[inline]
pub(in crate::runtime) fn has_timer_by(deadline: Instant) -> bool {
    OWN_TIMER.get().is_some_and(|timer| timer.deadline <= deadline)
        && current::with_own_record(|record| record.scheduling.has_timer.load(Acquire))
}

impl Scheduler {
    /// Replaces the calling thread's timer.
    pub(super) fn set_own_timer(&self, deadline: Instant, shard_hint: usize) {
        let timers = &self.timers;
        remove_own();

        let (thread, time) = (current::thread(), timers.time(deadline));
        let timer = Timer { shard: shard_hint % timers.shards.len(), deadline };
        let mut shard = timers.shards[timer.shard].lock();
        thread.scheduling.has_timer.store(true, Relaxed);
        shard.insert((time, thread.id.get()), thread);
        drop(shard);
        OWN_TIMER.set(Some(timer));
        self.advance_alarm(time);
    }

    fn advance_alarm(&self, deadline: Time) {
        let timers = &self.timers;
        if deadline >= timers.alarm.load(SeqCst) {
            return;
        }
        let _setting = timers.setting_alarm.lock();
        if deadline < timers.alarm.load(SeqCst) {
            timers.alarm.store(deadline, SeqCst);
            let left = deadline.saturating_sub(timers.time(Instant::now()));
            self.reactor.set_alarm(Duration::from_nanos(left).max(COALESCE));
        }
    }

    /// Nudges every thread whose timer is due, and sets the alarm for the rest.
    pub(super) fn fire_timers(&self) {
        let timers = &self.timers;
        let setting = timers.setting_alarm.lock();
        timers.alarm.store(NEVER, SeqCst);
        drop(setting);

        let now = timers.time(Instant::now());
        let mut earliest = NEVER;
        let mut due = Vec::new();
        for shard in &timers.shards {
            loop {
                let next = take_due(&mut shard.lock(), now, &mut due);
                due.drain(..).for_each(|thread| thread.nudge());
                if next > now {
                    earliest = earliest.min(next);
                    break;
                }
            }
        }
        self.advance_alarm(earliest);
    }
}

/// Moves some timers that are due from `shard` to `due`, and returns the next deadline.
fn take_due(shard: &mut Shard, now: Time, due: &mut Vec<ThreadRef>) -> Time {
    while due.len() < FIRED_AT_ONCE
        && let Some(thread) = shard.pop_first_if(|(deadline, _)| deadline <= now)
    {
        context::prefetch(thread.as_raw().addr().get());
        due.push(thread);
    }
    // Apart from the loop above, so that the misses overlap.
    due.iter().for_each(|thread| thread.scheduling.has_timer.store(false, Release));
    shard.first_key().map_or(NEVER, |(deadline, _)| deadline)
}
