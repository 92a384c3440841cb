//! Knows when memory is *scarce*: when a stack costs the program something even while it is unused.
//!
//! That is so under a limit on address space or data, after `mlockall`, and where the kernel does
//! not overcommit. Stacks are then mapped one at a time, and unmapped as their threads end.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::limits;
use crate::sys::mapping::Mapping;

const LIMITED: u8 = 1;
const LOCKED: u8 = 2;
const NO_OVERCOMMIT: u8 = 4;

static CAUSES: AtomicU8 = AtomicU8::new(0);

/// Whether memory was scarce at the latest look.
#[inline(always)]
pub(crate) fn is_on() -> bool {
    CAUSES.load(Relaxed) != 0
}

fn note(cause: u8, applies: bool) {
    // Every thread's end reads the word, so it is written only when it changes.
    if (CAUSES.load(Relaxed) & cause != 0) != applies {
        CAUSES.update(Relaxed, Relaxed, |causes| causes & !cause | if applies { cause } else { 0 });
    }
}

pub fn look_at_overcommit() {
    note(NO_OVERCOMMIT, limits::is_overcommit_strict());
}

/// Says whether there is one.
pub fn look_for_limits() -> bool {
    let is_limited =
        [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|it| limits::soft(it).is_some());
    note(LIMITED, is_limited);
    is_limited
}

pub fn look_for_locking(fresh: &mut Mapping) {
    // SAFETY: the mapping holds nothing yet. The advice is refused only for locked memory.
    let refused = unsafe { libc::madvise(fresh.range().start as _, 1, libc::MADV_DONTNEED) != 0 };
    note(LOCKED, refused);
}
