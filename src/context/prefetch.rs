//! Fetching a parked thread's memory before it runs.
//!
//! Among thousands of connections, a woken thread finds its stack and thread-locals in neither the
//! cache nor the TLB. Misses that are started early, for many threads at once, overlap.

use std::ops::Range;

use super::arch::{self, CACHE_LINE};
use super::coroutine::Context;
use super::stack::geometry::header_distance;
use super::stack::slot::Slot;
use super::tls::layout::layout;
use super::tuning::SMALLEST_STACK;

/// Starts to bring `address` into the cache. It need not be valid.
#[inline(always)]
fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 CPU has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

impl Context {
    /// Starts to fetch what a mount needs. Setting the thread pointer stalls the core, so misses
    /// that come after it overlap with nothing. `frame` may point into its last wait's frame.
    #[inline(always)]
    pub fn prefetch(&self, frame: usize) {
        let header = self.0.address();
        prefetch_slot(header);
        if header.wrapping_sub(frame) < SMALLEST_STACK {
            // The frames that suspend lie below it, and those that it returns to above.
            around(frame, -6..10);
        }
    }
}

/// What another thread must know to fetch a context that it does not own.
#[derive(Clone, Copy)]
pub(crate) struct Footprint(usize);

impl Footprint {
    /// The caller is a virtual thread.
    #[inline(always)]
    pub(crate) fn of_caller() -> Footprint {
        Footprint(arch::thread_pointer().addr())
    }

    /// Like [`Context::prefetch`].
    #[inline(always)]
    pub(crate) fn prefetch(self, frame: usize) {
        prefetch_slot(self.0.wrapping_sub(header_distance(layout())));
        around(frame, -4..6);
    }
}

/// Fetches what the scheduler keeps about a thread, and the result that follows it.
#[inline(always)]
pub(crate) fn prefetch_record(address: usize) {
    around(address, 0..3);
}

/// Fetches what a new thread touches first, in a slot that has lain in the pool.
pub(super) fn prefetch_for_start(slot: Slot) {
    prefetch_slot(slot.address());
    around(slot.address(), -16..-4);
}

/// Fetches what the end of the calling thread looks at, so that the misses overlap.
#[inline(always)]
pub(crate) fn prefetch_for_end() {
    let block = arch::thread_pointer().addr();
    layout().last_lines.iter().for_each(|&offset| prefetch(block.wrapping_add_signed(offset)));
}

#[inline(always)]
fn around(middle: usize, lines: Range<isize>) {
    lines.for_each(|line| prefetch(middle.wrapping_add_signed(line * CACHE_LINE)));
}

/// Fetches what every switch touches: the slot's header, the base of its stack, and its block.
#[inline(always)]
fn prefetch_slot(header: usize) {
    let layout = layout();
    let block = header + header_distance(layout);
    around(header, -4..1);
    layout.busiest_lines.iter().for_each(|&offset| prefetch(block.wrapping_add_signed(offset)));
}
