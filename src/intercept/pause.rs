//! Sleeping and yielding.

use std::ffi::c_int;
use std::time::Duration;

use super::{Outcome, duration};
use crate::intercept::allocator;
use crate::rt::{self, Event, Reason, Wait, deadline_after};

/// Allocators back off by sleeping for less than this.
const BACKOFF: Duration = Duration::from_micros(100);

/// How soon a wait for a time of day notices that the clock was set.
const CLOCK_CHECK: Duration = Duration::from_secs(1);

/// The end of a sleep or of a futex wait.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    clock: libc::clockid_t,
    time: Duration,
}

impl Moment {
    pub(super) fn at(clock: libc::clockid_t, time: Duration) -> Moment {
        Moment { clock, time }
    }

    pub(super) fn after(time: Duration) -> Moment {
        Moment::at(libc::CLOCK_MONOTONIC, now(libc::CLOCK_MONOTONIC).saturating_add(time))
    }

    pub(super) fn has_come(self) -> bool {
        now(self.clock) >= self.time
    }

    /// A wait that ends at this moment, or before it if the clock can jump.
    pub(super) fn limit(self, wait: Wait) -> Wait {
        let left = self.time.saturating_sub(now(self.clock));
        let is_steady = self.clock == libc::CLOCK_MONOTONIC;
        wait.until(deadline_after(if is_steady { left } else { left.min(CLOCK_CHECK) }))
    }
}

fn now(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    duration(&time).unwrap_or_default()
}

pub(super) fn on_clock(clock: libc::clockid_t, flags: c_int, time: &libc::timespec) -> Outcome {
    let time = duration(time)?;
    match (clock, flags) {
        (libc::CLOCK_MONOTONIC | libc::CLOCK_REALTIME, 0) => sleep(time),
        (libc::CLOCK_BOOTTIME, 0) => until(Moment::at(clock, now(clock).saturating_add(time))),
        (
            libc::CLOCK_MONOTONIC | libc::CLOCK_REALTIME | libc::CLOCK_BOOTTIME,
            libc::TIMER_ABSTIME,
        ) => until(Moment::at(clock, time)),
        _ => None,
    }
}

pub(super) fn for_micros(micros: u64) -> Outcome {
    sleep(Duration::from_micros(micros))
}

fn sleep(time: Duration) -> Outcome {
    if time < BACKOFF && allocator::is_replaced() {
        return None;
    }
    // The kernel never returns from a sleep at once, and polling loops rely on that.
    if time.is_zero() { give_way() } else { until(Moment::after(time)) }
}

fn until(moment: Moment) -> Outcome {
    rt::checkpoint();
    while !moment.has_come() {
        let _timed_out = Event::new().wait(moment.limit(Wait::new(Reason::Sleep)));
    }
    Some(Ok(0))
}

/// jemalloc and mimalloc yield with locks held, which the scheduler's own allocations need.
pub(super) fn give_way() -> Outcome {
    (!allocator::is_replaced()).then(rt::yield_now).map(|()| Ok(0))
}
