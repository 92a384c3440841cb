//! Fetching a parked thread's memory before it runs.
//!
//! Among thousands of connections, a woken thread finds its stack and thread-locals in neither the
//! cache nor the TLB. Misses that are started early, for many threads at once, overlap.

use std::cell::Cell;
use std::ops::Range;
use std::ptr;

use super::arch;
use super::host::Context;
use super::layout::layout;
use super::slot::{Slot, header_distance};

const LINE: isize = 64;

/// Starts to bring `address` into the cache. It need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(ptr::without_provenance(address));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

thread_local! {
    /// The linker puts this among the crate's other thread-locals.
    static MARK: Cell<u8> = const { Cell::new(0) };
}

/// The offset from a thread pointer to the crate's own thread-locals, the same in every block.
pub(super) fn own_locals() -> isize {
    MARK.with(Cell::as_ptr).addr().wrapping_sub(arch::thread_pointer().addr()) as isize
}

/// Where a virtual thread that is about to park will need memory first.
#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    stack: usize,
    block: usize,
}

impl Footprint {
    #[inline(always)]
    pub(crate) fn of_caller() -> Self {
        let mark = 0_u8;
        Self { stack: (&raw const mark).addr(), block: arch::thread_pointer().addr() }
    }

    #[inline]
    pub(crate) fn prefetch(self) {
        prefetch_slot(self.block - header_distance(layout()));
        // The frames that park lie below the caller's, and those that it returns to above.
        around(self.stack, -3..13);
    }
}

impl Context {
    /// Starts to fetch what a mount needs. Setting the thread pointer stalls the core, so misses
    /// that come after it overlap with nothing.
    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch_slot(self.0.address());
    }
}

/// Fetches what a new thread touches first, in a slot that has lain in the pool.
pub(super) fn prefetch_for_start(slot: Slot) {
    prefetch_slot(slot.address());
    around(slot.address(), -16..-4);
}

#[inline(always)]
fn around(middle: usize, lines: Range<isize>) {
    lines.for_each(|line| prefetch(middle.wrapping_add_signed(line * LINE)));
}

/// Fetches what every switch touches: the slot's header, the base of its stack, and its block.
#[inline(always)]
fn prefetch_slot(header: usize) {
    let layout = layout();
    let block = header + header_distance(layout);
    around(header, -4..1);
    for offset in [0, layout.lent.malloc[0], layout.lent.malloc[1]] {
        prefetch(block.wrapping_add_signed(offset));
    }
    around(block.wrapping_add_signed(layout.own_locals), -2..2);
}
