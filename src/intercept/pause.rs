//! Sleeping and yielding.

use std::ffi::c_int;
use std::time::Duration;

use super::{Outcome, allocator, error};
use crate::rt::bind::interrupt;
use crate::rt::wait::moment::{Moment, duration, now, timespec};
use crate::rt::{self, Event, Reason, Wait, Wake};

/// Allocators back off by sleeping for less than this.
const BACKOFF: Duration = Duration::from_micros(100);

/// `Err` has the time that was left when a signal ended the sleep. `None` leaves it to libc.
type Slept = Option<Result<(), Duration>>;

pub(super) fn after(time: Duration) -> Moment {
    Moment::at(libc::CLOCK_MONOTONIC, now(libc::CLOCK_MONOTONIC).saturating_add(time))
}

/// `clock_nanosleep`, which returns its error.
pub(super) fn on_clock(
    clock: libc::clockid_t,
    flags: c_int,
    time: libc::timespec,
    left: Option<&mut libc::timespec>,
) -> Outcome {
    let time = duration(&time)?;
    let slept = match (clock, flags) {
        (libc::CLOCK_MONOTONIC | libc::CLOCK_REALTIME, 0) => sleep(time),
        (libc::CLOCK_BOOTTIME, 0) => until(Moment::at(clock, now(clock).saturating_add(time))),
        (
            libc::CLOCK_MONOTONIC | libc::CLOCK_REALTIME | libc::CLOCK_BOOTTIME,
            libc::TIMER_ABSTIME,
        ) => until(Moment::at(clock, time)),
        _ => None,
    }?;
    if let (Err(rest), Some(left), 0) = (slept, left, flags) {
        *left = timespec(rest);
    }
    Some(Ok(slept.map_or(libc::EINTR as usize, |()| 0)))
}

pub(super) fn for_nanos(time: libc::timespec, left: Option<&mut libc::timespec>) -> Outcome {
    let returned = on_clock(libc::CLOCK_MONOTONIC, 0, time, left)?;
    Some(returned.and_then(|errno| if errno == 0 { Ok(0) } else { Err(error(errno as c_int)) }))
}

pub(super) fn for_micros(micros: u32) -> Outcome {
    for_nanos(timespec(Duration::from_micros(micros.into())), None)
}

pub(super) fn for_seconds(seconds: u32) -> Outcome {
    let slept = sleep(Duration::from_secs(seconds.into()))?;
    Some(Ok(slept.err().map_or(0, |left| left.as_secs() as usize)))
}

fn sleep(time: Duration) -> Slept {
    if time < BACKOFF && allocator::is_replaced() {
        return None;
    }
    // The kernel never returns from a sleep at once, and polling loops rely on that.
    if time.is_zero() { give_way().map(|_| Ok(())) } else { until(after(time)) }
}

fn until(moment: Moment) -> Slept {
    interrupt::begin_call();
    rt::checkpoint();
    while !moment.has_come() {
        let wait = moment.limit(Wait::new(Reason::Sleep)).interruptible(true);
        if Event::new().wait(wait) == Wake::Interrupted {
            return Some(Err(moment.left()));
        }
    }
    Some(Ok(()))
}

/// jemalloc and mimalloc yield with locks held, which the scheduler's own allocations need.
pub(super) fn give_way() -> Outcome {
    (!allocator::is_replaced()).then(rt::yield_now).map(|()| Ok(0))
}
