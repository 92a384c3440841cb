//! Gives back the deep pages of a finished thread's stack, as glibc does. Otherwise the slot's next
//! thread, which may stay parked for days, would hold them.
//!
//! That takes a system call, several times the cost of a short thread. So it is left out while
//! threads end so fast that they cannot be faulting in deep stacks.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::os;
use super::slot::{self, Slot};

/// How much stack stays with a slot.
const KEEP: usize = 32 << 10;
/// The clock is read once for this many exits.
const ROUND: u32 = 32;
const RUSH: Duration = Duration::from_micros(10 * ROUND as u64);

pub(super) struct Scrubber {
    exits_left: Cell<u32>,
    round_began: Cell<Instant>,
    in_a_rush: Cell<bool>,
}

impl Scrubber {
    pub fn new() -> Self {
        Self {
            exits_left: ROUND.into(),
            round_began: Instant::now().into(),
            in_a_rush: false.into(),
        }
    }

    /// # Safety
    /// The slot is the caller's, and its thread has ended.
    #[inline(always)]
    pub unsafe fn note_exit(&self, slot: Slot) {
        self.exits_left.update(|left| left - 1);
        if self.exits_left.get() == 0 || !self.in_a_rush.get() {
            // SAFETY: the caller's promise.
            unsafe { self.scrub(slot) };
        }
    }

    #[inline(never)]
    unsafe fn scrub(&self, slot: Slot) {
        if self.exits_left.get() == 0 {
            let now = Instant::now();
            self.in_a_rush.set(now - self.round_began.replace(now) < RUSH);
            self.exits_left.set(ROUND);
        }
        if !self.in_a_rush.get() {
            let bottom = slot.start + os::page_size();
            let kept = slot::top_len() + KEEP.next_multiple_of(os::page_size());
            let len = slot.start + slot.class.stride() - kept - bottom;
            // SAFETY: the range is stack that nothing uses.
            unsafe { libc::madvise(bottom as _, len, libc::MADV_DONTNEED) };
        }
    }
}
