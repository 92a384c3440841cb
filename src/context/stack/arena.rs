//! The address space of one size class.

use std::io;
use std::ops::Range;

use super::ranges::Ranges;
use super::{memory, scarcity};
use crate::context::tuning::{ARENA_GROWTH, HEAP_HEADROOM, MOST_HOLES, MOST_SLOTS_MAPPED_AT_ONCE};

/// The slots that are mapped, and those of them that hold no memory.
pub struct Arena {
    slots: usize,
    vacant: Ranges,
}

impl Arena {
    pub const fn new() -> Self {
        Self { slots: 0, vacant: Ranges::new() }
    }

    /// Maps some more slots, and returns how many.
    pub fn grow(&mut self, stride: usize) -> io::Result<usize> {
        let headroom = if scarcity::look_for_limits() { HEAP_HEADROOM } else { 0 };
        let ahead = if scarcity::is_on() { 0 } else { self.slots / ARENA_GROWTH };
        let mut slots = ahead.clamp(1, MOST_SLOTS_MAPPED_AT_ONCE);
        let mut mapping = loop {
            match memory::map(slots * stride + headroom) {
                Ok(mapping) => break mapping,
                Err(error) if slots == 1 => return Err(error),
                Err(_) => slots /= 2,
            }
        };
        mapping.keep_last(slots * stride);
        scarcity::look_for_locking(&mut mapping);
        self.vacant.insert(mapping.leak());
        self.slots += slots;
        Ok(slots)
    }

    /// The start of a vacant slot.
    pub fn occupy(&mut self, stride: usize) -> Option<usize> {
        self.vacant.take(stride)
    }

    pub fn vacate(&mut self, slots: Range<usize>) {
        self.vacant.insert(slots);
    }

    pub fn has_vacancies(&self) -> bool {
        self.vacant.runs().next().is_some()
    }

    /// Forgets slots that are no longer mapped.
    pub fn note_unmapped(&mut self, slots: usize) {
        self.slots -= slots;
    }

    /// The fewest neighbouring slots that are worth a hole.
    pub fn shortest_hole(&self) -> usize {
        if scarcity::is_on() { 1 } else { self.slots.div_ceil(MOST_HOLES) }
    }

    /// Takes out the vacant runs that are worth a hole, as far as `buy` grants their slots.
    pub fn take_vacant(
        &mut self,
        stride: usize,
        mut buy: impl FnMut(usize) -> usize,
    ) -> Vec<Range<usize>> {
        let long = self.vacant.runs().filter(|run| run.len() / stride >= self.shortest_hole());
        let bought = long.map(|run| run.start..run.start + buy(run.len() / stride) * stride);
        let taken: Vec<_> = bought.filter(|run| !run.is_empty()).collect();
        taken.iter().for_each(|run| self.vacant.remove(run.clone()));
        taken
    }
}
