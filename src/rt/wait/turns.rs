//! Lets carriers that do little but use one lock take turns at it.
//!
//! Two cores that fight over a cache line get less done than one alone. So a carrier that collides
//! with another stands aside for a moment, if both use the lock at a great pace. It never does so for
//! longer than it has just run, and one with other work between its uses never does.
//!
//! The counts only steer a pause, so a racing update may be lost.

use std::hint::spin_loop;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use crate::rt::sched::{spin_is_useful, with_carrier};
use crate::rt::tuning::{LONGEST_STANDING_ASIDE, RWLOCK_PACE, USES_TO_JUDGE_BY, WAIT_QUEUE_PACE};

/// The mean time between a carrier's uses of a lock, below which turns pay.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// While it fights over the lock.
    fighting: Duration,
    /// While it is left alone.
    alone: Duration,
}

impl Pace {
    pub(crate) const RWLOCK: Pace = Pace { fighting: RWLOCK_PACE[0], alone: RWLOCK_PACE[1] };
    pub(crate) const WAIT_QUEUE: Pace =
        Pace { fighting: WAIT_QUEUE_PACE[0], alone: WAIT_QUEUE_PACE[1] };
}

/// What one processor has been doing.
#[repr(align(128))]
struct Tally {
    latest_lock: AtomicUsize,
    /// In a row, of that lock.
    uses: AtomicU32,
    /// When `uses` was last cleared after a collision.
    since: Mutex<Option<Instant>>,
}

#[inline]
fn tally_of(processor: usize) -> &'static Tally {
    static TALLIES: [Tally; 256] = [const {
        Tally { latest_lock: AtomicUsize::new(0), uses: AtomicU32::new(0), since: Mutex::new(None) }
    }; _];
    &TALLIES[processor % TALLIES.len()]
}

impl Tally {
    #[inline]
    fn uses_of(&self, lock: usize) -> u32 {
        if self.latest_lock.load(Relaxed) == lock { self.uses.load(Relaxed) } else { 0 }
    }
}

#[inline]
pub(crate) fn note_use(lock: usize) {
    if let Some(own) = with_carrier(|carrier| Some(tally_of(carrier?.processor().index))) {
        own.uses.store(own.uses_of(lock).wrapping_add(1), Relaxed);
        own.latest_lock.store(lock, Relaxed);
    }
}

/// Called when another thread was in the way at `lock`. Pauses if it is time for that one's turn.
#[cold]
#[inline(never)]
pub(crate) fn after_collision(lock: usize, pace: Pace) {
    let place = with_carrier(|carrier| carrier.map(|it| (it.scheduler, it.processor())));
    let Some((scheduler, processor)) = place else { return };
    let own = tally_of(processor.index);
    let uses = own.uses_of(lock);
    if uses < USES_TO_JUDGE_BY || !spin_is_useful() {
        return;
    }
    let Ok(mut since) = own.since.try_lock() else { return };
    let now = Instant::now();
    let has_run = since.replace(now).map_or(Duration::MAX, |since| now - since);
    own.uses.store(0, Relaxed);
    if has_run >= pace.fighting * uses {
        return;
    }
    // Threads that share a lock gather in one group.
    let group =
        (processor.group.index..).step_by(scheduler.groups.len()).take(processor.group.size);
    let uses_in_group =
        || group.clone().map(|it| u64::from(tally_of(it).uses_of(lock))).sum::<u64>();
    let before = uses_in_group();
    if before == 0 {
        return;
    }
    let watched = spin_until(now + pace.alone * USES_TO_JUDGE_BY / 2) - now;
    let by_rivals = uses_in_group().saturating_sub(before);
    let are_rivals_brisk = pace.alone * by_rivals as u32 >= watched;
    let pause = if are_rivals_brisk { has_run.min(LONGEST_STANDING_ASIDE) } else { Duration::ZERO };
    *since = Some(spin_until(now + pause));
}

/// Returns the time at which it stopped.
fn spin_until(end: Instant) -> Instant {
    loop {
        let now = Instant::now();
        if now >= end {
            return now;
        }
        spin_loop();
    }
}
