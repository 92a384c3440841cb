//! The address space of one size class.

use std::io;
use std::ops::Range;

use super::os::Mapping;
use super::ranges::Ranges;

const FIRST_ARENA_BYTES: usize = 128 << 20;
const FIRST_ARENA_SLOTS: usize = 64;
const LARGEST_ARENA_SLOTS: usize = 32 << 10;
/// Address space that stacks leave to the heap. A spawn can fail, but an allocation aborts.
const HEADROOM: usize = 16 << 20;

/// Arenas, and the parts of them that hold no memory.
pub(super) struct Arenas {
    mappings: Vec<Mapping>,
    vacant: Ranges,
}

impl Arenas {
    pub const fn new() -> Self {
        Self { mappings: Vec::new(), vacant: Ranges::new() }
    }

    /// Maps about as much again, or whatever can be had. Returns the number of new slots.
    pub fn grow(&mut self, stride: usize) -> io::Result<usize> {
        let mapped: usize = self.mappings.iter().map(|arena| arena.range().len()).sum();
        let first = (FIRST_ARENA_BYTES / stride).clamp(1, FIRST_ARENA_SLOTS);
        let mut slots = (mapped / stride).clamp(first, LARGEST_ARENA_SLOTS);
        let mut arena = loop {
            match Mapping::new(slots * stride + HEADROOM) {
                Ok(arena) => break arena,
                Err(error) if slots == 1 => return Err(error),
                Err(_) => slots /= 2,
            }
        };
        arena.keep_last(slots * stride);
        self.vacant.insert(arena.range());
        self.mappings.push(arena);
        Ok(slots)
    }

    /// The start of a vacant slot.
    pub fn occupy(&mut self, stride: usize) -> Option<usize> {
        self.vacant.take(stride)
    }

    pub fn vacate(&mut self, slots: Range<usize>) {
        self.vacant.insert(slots);
    }

    /// Removes the wholly vacant arenas whose length `may_go` accepts.
    pub fn take_vacant(&mut self, mut may_go: impl FnMut(usize) -> bool) -> Vec<Mapping> {
        let is_spare = |arena: &mut Mapping| {
            self.vacant.contains(&arena.range()) && may_go(arena.range().len())
        };
        let spare: Vec<_> = self.mappings.extract_if(.., is_spare).collect();
        spare.iter().for_each(|arena| self.vacant.remove(arena.range()));
        spare
    }
}
