//! The address space of one size class.

use std::io;
use std::ops::Range;

use super::os::Mapping;
use super::ranges::Ranges;
use super::scarcity;

/// An arena grows by this fraction. What it maps ahead counts against any limit that is set later.
const GROWTH: usize = 8;
const MOST_SLOTS_AT_ONCE: usize = 32 << 10;
/// What stacks leave to the heap under a limit. A spawn can fail, but an allocation aborts.
const HEADROOM: usize = 2 << 20;
/// Each hole costs the process a mapping, so a trim makes at most this many.
const MOST_HOLES: usize = 1024;

/// The slots that are mapped, and those of them that hold no memory.
pub(super) struct Arena {
    slots: usize,
    vacant: Ranges,
}

impl Arena {
    pub const fn new() -> Self {
        Self { slots: 0, vacant: Ranges::new() }
    }

    /// Maps some more slots, and returns how many.
    pub fn grow(&mut self, stride: usize) -> io::Result<usize> {
        let headroom = if scarcity::look_for_limits() { HEADROOM } else { 0 };
        let ahead = if scarcity::is_on() { 0 } else { self.slots / GROWTH };
        let mut slots = ahead.clamp(1, MOST_SLOTS_AT_ONCE);
        let mut memory = loop {
            match Mapping::for_stacks(slots * stride + headroom) {
                Ok(memory) => break memory,
                Err(error) if slots == 1 => return Err(error),
                Err(_) => slots /= 2,
            }
        };
        memory.keep_last(slots * stride);
        scarcity::look_for_locking(&mut memory);
        self.vacant.insert(memory.leak());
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
