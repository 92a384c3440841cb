//! Keeps a rotating guard from being taken away while its stack runs.
//!
//! | Guard | Meaning | Left by |
//! |---|---|---|
//! | `ABSENT` | not in the rotation | the slot's holder, under the rotation's lock, to `PRESENT` |
//! | `PRESENT` | a holder may run | anyone under the lock, to `DOOMED` |
//! | `DOOMED` | about to be removed | the same, before it unlocks: to `PRESENT` if the slot is held, or else `ABSENT` |
//!
//! A carrier sets `is_held` and then reads the guard. An evictor dooms the guard and then reads
//! `is_held`. With a fence on each side, at least one of them sees the other.
//!
//! | `has_evicted`, one for the process | A carrier's fence | An evictor's |
//! |---|---|---|
//! | false | the light half of a `membarrier`, which is free | sets it for good, and runs the heavy half |
//! | true | a real one | a real one, since a sandbox can make the heavy half take milliseconds |

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sys::atomic::{AtomicBool, AtomicU8, fence};
use crate::sys::membarrier;

const ABSENT: u8 = 0;
const PRESENT: u8 = 1;
const DOOMED: u8 = 2;

#[derive(Default)]
pub struct GuardState {
    guard: AtomicU8,
    is_held: AtomicBool,
}

impl GuardState {
    /// Keeps a guard in place until [`let_go`](Self::let_go). If this is false the stack may not run
    /// before [`needs_install`](Self::needs_install) has been asked.
    #[inline(always)]
    pub fn hold(&self, has_evicted: &AtomicBool) -> bool {
        self.is_held.store(true, Relaxed);
        membarrier::light();
        if has_evicted.load(Relaxed) {
            fence(SeqCst);
        }
        self.is_present()
    }

    #[inline(always)]
    pub fn let_go(&self) {
        self.is_held.store(false, Release);
    }

    /// For the holder. `lock` takes the rotation's lock, to wait for an evictor's verdict.
    pub fn needs_install<L>(&self, lock: impl Fn() -> L) -> bool {
        loop {
            match self.guard.load(Acquire) {
                DOOMED => drop(lock()),
                settled => return settled == ABSENT,
            }
        }
    }

    #[inline(always)]
    pub fn is_present(&self) -> bool {
        self.guard.load(Acquire) == PRESENT
    }

    /// This and the rest are called under the lock.
    pub fn note_installed(&self) {
        self.guard.store(PRESENT, Release);
    }

    /// Dooms a guard that is present, unless the slot seems to be held.
    pub fn doom(&self) -> bool {
        let seems_idle = !self.is_held.load(Relaxed);
        if seems_idle {
            self.guard.store(DOOMED, Relaxed);
        }
        seems_idle
    }

    /// Whether a doomed guard may be removed. If not, it is spared. Follows [`fence_evictions`].
    pub fn confirm_doom(&self) -> bool {
        let is_held = self.is_held.load(Acquire);
        if is_held {
            self.guard.store(PRESENT, Release);
        }
        !is_held
    }

    /// The doom has been confirmed, or the caller owns the slot.
    pub fn note_removed(&self) {
        self.guard.store(ABSENT, Release);
    }
}

/// An evictor's fence, which serves any number of guards that it has doomed.
pub fn fence_evictions(has_evicted: &AtomicBool) {
    if has_evicted.load(Relaxed) {
        fence(SeqCst);
    } else {
        has_evicted.store(true, Relaxed);
        membarrier::heavy();
    }
}
