//! For a thread that is about to keep its carrier while it waits.

use std::sync::atomic::Ordering::Relaxed;

use super::carrier::{owned_processor, with_carrier};
use crate::rt::task::current;
use crate::rt::task::pin::pinned;

/// Whether the thread that the caller waits for could be running meanwhile, on a core of its own.
/// Threads that share a lock gather in one group, so only that is asked.
#[inline]
pub(crate) fn spin_is_useful() -> bool {
    with_carrier(|carrier| {
        carrier.is_none_or(|carrier| {
            let group = carrier.processor().group;
            group.staffed.load(Relaxed) > group.idle.sleepers() + 1
                && !carrier.scheduler.oversubscription.is_on()
        })
    })
}

/// How many threads wait for the caller's processor, if it has one.
#[inline]
pub(crate) fn threads_waiting() -> Option<usize> {
    let processor = owned_processor()?;
    Some(processor.queue.glance().len + processor.transfers.load(Relaxed))
}

/// Whether the caller's carrier would only spin in a search for work, if the caller parked.
pub(crate) fn is_carrier_idle_otherwise() -> bool {
    let Some(scheduler) = with_carrier(|carrier| Some(carrier?.scheduler)) else { return false };
    threads_waiting() == Some(0)
        && scheduler.cores > 1
        && scheduler.injector.is_empty()
        && !scheduler.oversubscription.is_on()
}

/// Whether threads that were stuck have made the runtime start more carriers than it keeps.
#[cfg(intercept)]
#[inline]
pub(crate) fn has_surplus_carriers() -> bool {
    with_carrier(|carrier| carrier.is_some_and(|it| it.scheduler.spares.are_surplus()))
}

/// Runs a call that rarely blocks. If the monitor finds it blocked, the processor moves on at once.
#[inline]
pub(crate) fn may_block<R>(f: impl FnOnce() -> R) -> R {
    let Some(processor) = owned_processor() else { return f() };
    // The mark names this turn, so it lapses by itself if `f` unmounts or unwinds.
    processor.may_block.store(processor.queue.glance().turn, Relaxed);
    let result = f();
    processor.may_block.store(0, Relaxed);
    result
}

/// Hands the caller's processor to another carrier. The caller keeps its own until it unmounts.
pub(crate) fn release_processor() {
    pinned(|| {
        with_carrier(|carrier| {
            let Some(carrier) = carrier.filter(|_| current::is_virtual()) else { return };
            let processor = carrier.processor();
            if let Some(turn) = processor.queue.turn_of(&carrier.key) {
                carrier.scheduler.hand_over(processor, turn);
            }
        });
    });
}
