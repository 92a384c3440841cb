//! How many guards the process has mappings for, once the program has had its share.
//!
//! Nothing tells us when the program maps memory, and counting takes about half a microsecond for
//! each mapping. So they are counted again only when guards are many and the process has changed size.

use crate::context::tuning::{EVICTION_BATCH, FEWEST_GUARDS, PROGRAM_SHARE};
use crate::sys::limits;

/// A guard splits a mapping in three.
const MAPPINGS_PER_GUARD: usize = 2;

#[derive(Clone, Copy)]
pub struct Budget {
    guards: usize,
    /// The program's share, in guards.
    share: usize,
    /// The process's size when `guards` was worked out, unless that is in doubt.
    size: Option<usize>,
}

impl Budget {
    pub const UNKNOWN: Self = Self { guards: FEWEST_GUARDS, share: 0, size: None };

    /// `in_use` says how many guards there are, which may change meanwhile.
    pub fn measure(in_use: impl Fn() -> usize) -> Self {
        let (size, before) = (limits::pages_mapped(), in_use());
        let (most, mappings) = (limits::most_mappings(), limits::mappings().unwrap_or(0));
        let after = in_use();
        let share = most / PROGRAM_SHARE;
        let others = mappings.saturating_sub(before.min(after) * MAPPINGS_PER_GUARD);
        Self {
            guards: (most.saturating_sub(share + others) / MAPPINGS_PER_GUARD).max(FEWEST_GUARDS),
            share: share / MAPPINGS_PER_GUARD,
            size: size.filter(|_| before.abs_diff(after) <= EVICTION_BATCH),
        }
    }

    pub fn guards(&self) -> usize {
        self.guards
    }

    /// The kernel has refused one more than `in_use`, so the program has nothing left of its share.
    pub fn cut(&mut self, in_use: usize) {
        self.guards = in_use.saturating_sub(self.share).max(FEWEST_GUARDS);
        self.size = None;
    }

    pub fn is_stale(&self, in_use: usize) -> bool {
        let matters = in_use + EVICTION_BATCH >= self.guards.min(self.share);
        matters && self.size.is_none_or(|size| limits::pages_mapped() != Some(size))
    }
}
