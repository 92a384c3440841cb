//! Maps and unmaps stacks, with the access that the program needs them to have.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::mapping::{self, Mapping, READ_WRITE};

static STACK_ACCESS: AtomicI32 = AtomicI32::new(READ_WRITE);

/// Has the stacks that are mapped or [opened](open_stack) from now on be executable.
pub fn allow_code_on_stacks() {
    STACK_ACCESS.store(READ_WRITE | libc::PROT_EXEC, Relaxed);
}

pub fn map(len: usize) -> io::Result<Mapping> {
    Mapping::at(0, len, STACK_ACCESS.load(Relaxed))
}

/// Gives back the memory behind `range`, and its page tables. Says whether the addresses are still
/// the caller's, which can go against `keep` either way.
///
/// Only unmapping frees page tables that hold guard markers. `MAP_FIXED` would do that and keep the
/// addresses, but when it fails it may or may not have left a hole, for any thread to fill.
///
/// # Safety
/// The range is whole pages of a leaked [`Mapping`] for stacks, and nothing uses them.
pub unsafe fn discard(range: Range<usize>, keep: bool) -> bool {
    // SAFETY: the caller's promise. A refusal, for lack of mappings, changes nothing.
    unsafe {
        if libc::munmap(range.start as _, range.len()) != 0 {
            libc::madvise(range.start as _, range.len(), libc::MADV_DONTNEED);
            return true;
        }
    }
    keep && Mapping::at(range.start, range.len(), STACK_ACCESS.load(Relaxed))
        .is_ok_and(|again| again.range() == range && again.leak() == range)
}

/// Gives `pages` the access that new stacks get.
///
/// # Safety
/// They are parts of slots, and hold no guard of a stack that may run.
pub unsafe fn open_stack(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { mapping::set_access(pages, STACK_ACCESS.load(Relaxed)) }
}
