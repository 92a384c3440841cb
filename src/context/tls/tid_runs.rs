//! Hands out the numbers of runs of thread ids, in a circle.
//!
//! | A run's bit | Meaning | Changed by |
//! |---|---|---|
//! | clear | free | whoever sets it, and so takes the run |
//! | set | a slot's | that slot's owner |
//!
//! A run carries no data, so nothing needs ordering.

use std::sync::atomic::Ordering::Relaxed;

use crate::sys::atomic::AtomicU64;

/// Other copies of this crate use it too, so its layout can never change.
#[repr(C)]
pub struct Runs<const COUNT: usize, const WORDS: usize> {
    /// The run to try next, modulo `COUNT`.
    pub next: AtomicU64,
    pub taken: [AtomicU64; WORDS],
}

impl<const COUNT: usize, const WORDS: usize> Runs<COUNT, WORDS> {
    /// Gives up after trying as many as there are.
    pub fn take(&self) -> Option<usize> {
        (0..COUNT).map(|_| (self.next.fetch_add(1, Relaxed) % COUNT as u64) as usize).find(|run| {
            let bit = 1 << (run % 64);
            self.taken[run / 64].fetch_or(bit, Relaxed) & bit == 0
        })
    }

    /// `run` is the caller's.
    pub fn free(&self, run: usize) {
        self.taken[run / 64].fetch_and(!(1 << (run % 64)), Relaxed);
    }
}
