//! One group's timers: a shard for each processor, behind one alarm.
//!
//! | Word | Meaning | Lowered by | Raised by |
//! |---|---|---|---|
//! | a shard's `earliest` | No timer there is earlier | whoever adds one, under the shard's lock | whoever fires, under that lock |
//! | `alarm` | When the alarm will ring | whoever sets it, under `setting_alarm` | whoever fires, to `NEVER` |
//!
//! The alarm is always set for no later than the earliest timer. Whoever fires raises `alarm` and then
//! reads each `earliest`. Whoever adds lowers `earliest` and then reads `alarm`. So one of the two sets it.

use crossbeam_utils::CachePadded;

use super::timer_queue::TimerQueue;
use crate::rt::task::lock::Lock;
use crate::rt::tuning::FIRED_AT_ONCE;
use crate::sys::atomic::Ordering::{Relaxed, SeqCst};
use crate::sys::atomic::{AtomicU64, fence};

/// Nanoseconds since the scheduler started.
pub(crate) type Time = u64;

pub(crate) const NEVER: Time = Time::MAX;

/// A deadline, and what tells equal ones apart.
pub(crate) type Key = (Time, u64);

/// What a timer wakes.
pub(crate) trait Sleeper {
    /// Called under the shard's lock as the timer is added, and as it is removed or fired.
    fn set_has_timer(&self, has_timer: bool);

    fn wake(self);
}

type Shard<T> = CachePadded<Lock<TimerQueue<Key, T>>>;

pub(crate) struct Shards<T> {
    queues: Box<[Shard<T>]>,
    /// Side by side, so that whoever fires locks only the shards that have something due.
    earliest: Box<[AtomicU64]>,
    alarm: AtomicU64,
    setting_alarm: Lock<()>,
}

impl<T: Sleeper> Shards<T> {
    pub(crate) fn new(count: usize) -> Shards<T> {
        Shards {
            queues: (0..count).map(|_| CachePadded::default()).collect(),
            earliest: (0..count).map(|_| AtomicU64::new(NEVER)).collect(),
            alarm: AtomicU64::new(NEVER),
            setting_alarm: Lock::new(()),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.queues.len()
    }

    pub(crate) fn is_due(&self, now: Time) -> bool {
        self.alarm.load(Relaxed) <= now
    }

    /// `set_alarm` replaces any earlier setting, here and below.
    pub(crate) fn insert(&self, shard: usize, key: Key, sleeper: T, set_alarm: impl FnOnce(Time)) {
        let mut queue = self.queues[shard].lock();
        sleeper.set_has_timer(true);
        queue.insert(key, sleeper);
        if key.0 < self.earliest[shard].load(Relaxed) {
            self.earliest[shard].store(key.0, Relaxed);
            drop(queue);
            fence(SeqCst);
            self.advance_alarm(key.0, set_alarm);
        }
    }

    pub(crate) fn remove(&self, shard: usize, key: Key) {
        self.queues[shard].lock().remove(key).inspect(|sleeper| sleeper.set_has_timer(false));
    }

    fn advance_alarm(&self, deadline: Time, set_alarm: impl FnOnce(Time)) {
        if deadline >= self.alarm.load(Relaxed) {
            return;
        }
        let _setting = self.setting_alarm.lock();
        if deadline < self.alarm.load(Relaxed) {
            self.alarm.store(deadline, Relaxed);
            set_alarm(deadline);
        }
    }

    /// Wakes every sleeper whose timer is due, and sets the alarm for the rest.
    pub(crate) fn fire(&self, now: impl FnOnce() -> Time, set_alarm: impl FnOnce(Time)) {
        let setting = self.setting_alarm.lock();
        self.alarm.store(NEVER, Relaxed);
        drop(setting);
        fence(SeqCst);

        let (now, mut next, mut due) = (now(), NEVER, Vec::new());
        for (queue, earliest) in self.queues.iter().zip(&self.earliest) {
            let mut first = earliest.load(Relaxed);
            while first <= now {
                let mut queue = queue.lock();
                take_due(&mut queue, now, &mut due);
                first = queue.first_key().map_or(NEVER, |(deadline, _)| deadline);
                earliest.store(first, Relaxed);
                drop(queue);
                due.drain(..).for_each(T::wake);
            }
            next = next.min(first);
        }
        self.advance_alarm(next, set_alarm);
    }
}

fn take_due<T: Sleeper>(queue: &mut TimerQueue<Key, T>, now: Time, due: &mut Vec<T>) {
    while due.len() < FIRED_AT_ONCE
        && let Some(sleeper) = queue.pop_first_if(|(deadline, _)| deadline <= now)
    {
        sleeper.set_has_timer(false);
        due.push(sleeper);
    }
}
