//! [`Barrier`]: a meeting point for a fixed number of threads.

use std::fmt;

use super::raw::barrier::{Passage, RawBarrier};
use crate::rt::cancel;

/// Holds threads back until a set number have arrived. Mirrors [`std::sync::Barrier`].
///
/// ```
/// use vstd::sync::Barrier;
/// use vstd::thread;
///
/// static START: Barrier = Barrier::new(8);
///
/// let runners: Vec<_> = (0..8).map(|_| thread::spawn(|| START.wait().is_leader())).collect();
/// let leaders = runners.into_iter().map(|runner| runner.join().unwrap()).filter(|&led| led);
/// assert_eq!(leaders.count(), 1);
/// ```
pub struct Barrier {
    raw: RawBarrier,
}

/// Says whether a thread was the one leader of its round at a [`Barrier`].
pub struct BarrierWaitResult(bool);

impl Barrier {
    /// Creates a barrier that opens for every `n` threads.
    #[inline]
    #[must_use]
    pub const fn new(n: usize) -> Barrier {
        Barrier { raw: RawBarrier::new(n) }
    }

    /// Waits until the round is full. The barrier is then ready for the next.
    ///
    /// A cancelled task unwinds, and no longer counts as arrived.
    pub fn wait(&self) -> BarrierWaitResult {
        match self.raw.wait() {
            Passage::Cancelled => cancel::unwind(),
            passage => BarrierWaitResult(passage == Passage::Leader),
        }
    }
}

impl BarrierWaitResult {
    /// True for exactly one thread of each round.
    #[must_use]
    pub fn is_leader(&self) -> bool {
        self.0
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").finish_non_exhaustive()
    }
}

impl fmt::Debug for BarrierWaitResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BarrierWaitResult").field("is_leader", &self.0).finish()
    }
}
