//! The real thresholds, but for those that a small model would never reach.

#[path = "../../../src/rt/tuning.rs"]
mod real;

pub(crate) use real::*;

pub(crate) const FIRED_AT_ONCE: usize = 1;
