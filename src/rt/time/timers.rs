//! Nudges threads at their deadlines.
//!
//! A thread has at most one timer, and keeps it when its wait ends early. A later wait with a later
//! deadline then costs nothing: the old timer causes one early nudge, and the thread sets a new one.
//! That makes timeouts that never expire nearly free.

use std::cell::Cell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::shards::{NEVER, Shards, Sleeper, Time};
use crate::driver::alarm::Alarm;
use crate::rt::resume::nudge;
use crate::rt::sched::{group, with_carrier};
use crate::rt::task::current;
use crate::rt::task::header::TaskRef;
use crate::sys::fork;

pub(crate) static TIMERS: OnceLock<Arc<Timers>> = OnceLock::new();

type OfGroup = (Shards<TaskRef>, Alarm);

pub(crate) struct Timers {
    epoch: Instant,
    groups: Box<[CachePadded<OfGroup>]>,
}

#[derive(Clone, Copy)]
struct Timer {
    processor: usize,
    deadline: Instant,
}

thread_local!(static OWN_TIMER: Cell<Option<Timer>> = const { Cell::new(None) });

impl Sleeper for TaskRef {
    fn set_has_timer(&self, has_timer: bool) {
        self.scheduling.has_timer.store(has_timer, Release);
    }

    fn wake(self) {
        nudge(&self);
    }
}

impl Timers {
    pub(crate) fn new(parallelism: usize) -> io::Result<Timers> {
        let count = group::count_for(parallelism);
        let group = |_| Ok((Shards::new(parallelism.div_ceil(count)), Alarm::new()?).into());
        Ok(Timers {
            epoch: Instant::now(),
            groups: (0..count).map(group).collect::<io::Result<_>>()?,
        })
    }

    /// Becomes readable when it is time to [`fire`](Self::fire).
    pub(crate) fn alarm(&self, group: usize) -> BorrowedFd<'_> {
        self.groups[group].1.as_fd()
    }

    pub(crate) fn is_due(&self, group: usize, now: Instant) -> bool {
        self.groups[group].0.is_due(self.time(now))
    }

    pub(crate) fn fire(&self, group: usize) {
        let (shards, alarm) = &*self.groups[group];
        shards.fire(|| self.time(Instant::now()), |at| self.ring_at(alarm, at));
    }

    fn time(&self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.epoch).as_nanos().try_into().unwrap_or(NEVER)
    }

    fn ring_at(&self, alarm: &Alarm, deadline: Time) {
        let left = deadline.saturating_sub(self.time(Instant::now()));
        alarm.ring_after(Duration::from_nanos(left));
    }

    /// The group of a processor, and its shard there.
    fn place_of(&self, processor: usize) -> (&OfGroup, usize) {
        let group = &*self.groups[processor % self.groups.len()];
        (group, processor / self.groups.len() % group.0.len())
    }
}

fn has_timer() -> bool {
    current::with(|task| task.scheduling.has_timer.load(Acquire)) == Some(true)
}

/// Whether the calling thread will be nudged at `deadline` or before. If it has observed its
/// parker, that nudge comes after the sighting.
#[inline]
pub(crate) fn has_own_by(deadline: Instant) -> bool {
    OWN_TIMER.get().is_some_and(|timer| timer.deadline <= deadline) && has_timer()
}

/// Has the caller, if it is mounted, nudged at `deadline` or before.
#[inline(never)]
pub(crate) fn set_own(deadline: Instant) {
    let processor = with_carrier(|carrier| carrier.map(|it| it.processor().index));
    if let Some(processor) = processor.filter(|_| !has_own_by(deadline))
        && let (Some(timers), Some(thread)) = (TIMERS.get(), current::task())
    {
        remove_own();
        let ((shards, alarm), shard) = timers.place_of(processor);
        let key = (timers.time(deadline), thread.id.get());
        shards.insert(shard, key, thread, |at| timers.ring_at(alarm, at));
        OWN_TIMER.set(Some(Timer { processor, deadline }));
    }
}

/// Removes the calling thread's timer, and says whether it ever set one.
#[inline]
pub(crate) fn remove_own() -> bool {
    #[inline(never)]
    fn remove() {
        if let Some(Timer { processor, deadline }) = OWN_TIMER.take()
            && let Some(timers) = TIMERS.get().filter(|_| fork::has_claimed() && has_timer())
        {
            let ((shards, _), shard) = timers.place_of(processor);
            current::with(|task| shards.remove(shard, (timers.time(deadline), task.id.get())));
        }
    }
    OWN_TIMER.get().map(|_| remove()).is_some()
}
