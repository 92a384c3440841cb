//! Wakes from callers that must not wait for a bucket's lock, because they may hold it: a signal
//! handler, or an allocator called from inside the runtime.

use std::iter;

use super::notes::Notes;
use super::queue::try_lock;
use crate::runtime::atomic::{AtomicUsize, SPINS_BEFORE_SLEEP, spin_loop};

static OWED: Notes<64> = Notes::new([const { AtomicUsize::new(0) }; _]);

/// Like [`wake`](super::wake). If the queue is busy, *all* its threads are woken a moment later,
/// and none is counted. Async-signal-safe.
pub(crate) fn wake_without_waiting(address: usize, limit: usize) -> usize {
    let attempts = iter::repeat_with(|| try_lock(address).ok_or_else(spin_loop));
    if let Some(mut queue) = attempts.take(SPINS_BEFORE_SLEEP as usize).flatten().next() {
        return queue.wake(limit);
    }
    OWED.add(address);
    drop(Settle);
    0
}

/// Makes the wakes that are owed when it is dropped, which must follow every unlock.
pub(super) struct Settle;

impl Drop for Settle {
    #[inline]
    fn drop(&mut self) {
        OWED.settle(try_lock, |mut queue| _ = queue.wake(usize::MAX));
    }
}
