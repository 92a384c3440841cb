//! How many of a group's carriers stay asleep because other work has taken their cores.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Hints between the carriers and the monitor. A stale one delays a call, or spoils one verdict.
#[derive(Default)]
pub(crate) struct Rest {
    resting: AtomicUsize,
    had_handover: AtomicBool,
}

impl Rest {
    /// How many carriers are better left asleep. Never all of them.
    #[inline]
    pub(crate) fn carriers(&self) -> usize {
        self.resting.load(Relaxed)
    }

    pub(crate) fn set(&self, carriers: usize) {
        if self.carriers() != carriers {
            self.resting.store(carriers, Relaxed);
        }
    }

    /// The times of two different carriers cannot be compared.
    pub(crate) fn note_handover(&self) {
        self.had_handover.store(true, Relaxed);
    }

    pub(crate) fn take_handover(&self) -> bool {
        self.had_handover.load(Relaxed) && self.had_handover.swap(false, Relaxed)
    }
}
