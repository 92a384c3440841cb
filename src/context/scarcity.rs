//! Knows when memory is *scarce*: when a stack costs the program something even while it is unused.
//!
//! That is so under a limit on address space or data, after `mlockall`, and where the kernel does
//! not overcommit. Stacks are then mapped one at a time, and unmapped as their threads end.

use std::fs;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::os::{self, Mapping};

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

pub(super) fn look_at_overcommit() {
    let mode = fs::read_to_string("/proc/sys/vm/overcommit_memory");
    note(NO_OVERCOMMIT, mode.is_ok_and(|mode| mode.trim() == "2"));
}

/// Says whether there is one.
pub(super) fn look_for_limits() -> bool {
    let is_limited =
        [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|it| os::limit(it).is_some());
    note(LIMITED, is_limited);
    is_limited
}

pub(super) fn look_for_locking(fresh: &mut Mapping) {
    // SAFETY: the mapping holds nothing yet. The advice is refused only for locked memory.
    let refused = unsafe { libc::madvise(fresh.range().start as _, 1, libc::MADV_DONTNEED) != 0 };
    note(LOCKED, refused);
}
