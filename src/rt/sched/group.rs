//! A few processors that sleep in one place. What carriers write often is shared only this widely.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use super::idle::Idle;
use super::rest::Rest;
use super::standby::Standby;
use crate::rt::tuning::GROUP_SIZE;

/// How many groups there are. Processor `n` belongs to group `n % count`.
pub(crate) fn count_for(parallelism: usize) -> usize {
    parallelism.div_ceil(GROUP_SIZE).min(u64::BITS as usize)
}

pub(crate) struct Group {
    pub(crate) index: usize,
    /// Its share of the parallelism.
    pub(crate) size: usize,
    /// How many of its processors have a carrier, and how many of those are no extras.
    pub(crate) staffed: AtomicUsize,
    pub(crate) regulars: AtomicUsize,
    pub(crate) idle: CachePadded<Idle>,
    pub(crate) standby: CachePadded<Standby>,
    pub(crate) rest: CachePadded<Rest>,
    /// The processor that last called this group for help, where a thief looks first.
    pub(crate) caller: CachePadded<AtomicUsize>,
}

impl Group {
    pub(crate) fn new(index: usize, parallelism: usize) -> Group {
        Group {
            index,
            size: (parallelism - index).div_ceil(count_for(parallelism)),
            staffed: 0.into(),
            regulars: 0.into(),
            idle: Idle::new().into(),
            standby: Default::default(),
            rest: Default::default(),
            caller: Default::default(),
        }
    }

    /// Whether a carrier sleeps that could be put to use.
    #[inline]
    pub(crate) fn has_help(&self) -> bool {
        self.idle.sleepers() > self.rest.carriers()
    }

    /// Whether more carriers are awake than the cores have room for.
    pub(crate) fn is_overstaffed(&self) -> bool {
        self.idle.sleepers() < self.rest.carriers()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.idle.sleepers() >= self.staffed.load(SeqCst)
    }

    /// One carrier is always left to poll.
    pub(crate) fn most_on_standby(&self) -> usize {
        self.regulars.load(Relaxed).saturating_sub(1)
    }
}
