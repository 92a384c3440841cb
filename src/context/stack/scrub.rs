//! Gives back the deep pages of a finished thread's stack, as glibc does. Otherwise the slot's next
//! thread, which may stay parked for days, would hold them.
//!
//! That takes a system call, several times the cost of a short thread. A stack gets deep only by
//! page faults, so the call is left out while the carrier has had next to none for a thousand
//! exits, or while threads end too fast to be taking them.

use std::cell::Cell;
use std::time::Instant;

use super::geometry::top_len;
use super::slot::Slot;
use crate::context::tuning::{
    FEW_FAULTS, KEPT_STACK, QUIET_ROUNDS_TO_STOP, RUSHED_ROUND, SCRUB_ROUND,
};
use crate::sys::mapping::page_size;
use crate::sys::os_thread;

pub struct Scrubber {
    exits_left: Cell<u32>,
    is_on: Cell<bool>,
    round_began: Cell<Instant>,
    faults: Cell<libc::c_long>,
    quiet_rounds: Cell<u32>,
}

impl Scrubber {
    pub fn new() -> Self {
        Self {
            exits_left: Cell::new(1),
            is_on: Cell::new(true),
            round_began: Cell::new(Instant::now()),
            faults: Cell::new(0),
            quiet_rounds: Cell::new(0),
        }
    }

    /// Asks the kernel about page faults no more.
    pub fn stop_counting(&self) {
        self.exits_left.set(u32::MAX);
    }

    /// # Safety
    /// The slot is the caller's, and its thread has ended.
    #[inline(always)]
    pub unsafe fn note_exit(&self, slot: Slot) {
        self.exits_left.update(|left| left - 1);
        if self.exits_left.get() == 0 {
            self.begin_round();
        }
        if self.is_on.get() {
            // SAFETY: the caller's promise.
            unsafe { self.scrub(slot) };
        }
    }

    /// # Safety
    /// Nothing uses the slot's stack.
    #[inline(never)]
    unsafe fn scrub(&self, slot: Slot) {
        let bottom = slot.start + page_size();
        let kept = top_len() + KEPT_STACK.next_multiple_of(page_size());
        let len = slot.start + slot.class.stride() - kept - bottom;
        let start = Instant::now();
        // SAFETY: the caller's promise.
        unsafe { libc::madvise(bottom as _, len, libc::MADV_DONTNEED) };
        // Calls on several cores at once are slow enough to hide a rush, so their time is left out.
        self.round_began.update(|began| began + start.elapsed());
    }

    #[inline(never)]
    fn begin_round(&self) {
        let now = Instant::now();
        let is_rush = now - self.round_began.replace(now) < RUSHED_ROUND;
        if !is_rush {
            let faults = os_thread::usage().ru_minflt;
            let is_quiet = faults - self.faults.replace(faults) < FEW_FAULTS;
            self.quiet_rounds.update(|rounds| if is_quiet { rounds.saturating_add(1) } else { 0 });
        }
        self.is_on.set(!is_rush && self.quiet_rounds.get() < QUIET_ROUNDS_TO_STOP);
        self.exits_left.set(SCRUB_ROUND);
    }
}
