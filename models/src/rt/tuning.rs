//! The real thresholds, but for those that a small model would never reach.

#[path = "../../../src/rt/tuning.rs"]
mod real;

pub(crate) use real::*;

pub(crate) const FIRED_AT_ONCE: usize = 1;
pub(crate) const GROUP_SIZE: usize = 2;
pub(crate) const UNUSUAL_MASKS: usize = 1;

/// Every spell of work counts as a rare one, whatever the clock says.
pub(crate) const SPARSE_WORK: std::time::Duration = std::time::Duration::ZERO;

/// A search looks at nothing, so every model is the same each time, and no look hides a lost wake-up.
pub(crate) const SEARCH_TIME: std::time::Duration = std::time::Duration::ZERO;
