//! Keeps a rotating guard from being taken away while its stack runs.
//!
//! | State | Meaning | Left by |
//! |---|---|---|
//! | `UNGUARDED` | not in the rotation | the slot's owner, under the rotation's lock, to `HELD` |
//! | `HELD` | guarded, and must stay so | the owner, to `IDLE` |
//! | `IDLE` | guarded | compare-and-swap: the owner to `HELD`, or anyone under the lock to `UNGUARDED` |

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::atomic::AtomicU8;

const UNGUARDED: u8 = 0;
const HELD: u8 = 1;
const IDLE: u8 = 2;

pub struct GuardState(AtomicU8);

impl GuardState {
    pub fn unguarded() -> Self {
        Self(AtomicU8::new(UNGUARDED))
    }

    /// Keeps the guard in place until [`let_go`](Self::let_go). False if there is none.
    #[inline]
    pub fn hold(&self) -> bool {
        self.0.compare_exchange(IDLE, HELD, Acquire, Relaxed).is_ok()
    }

    /// Holds a guard that the caller has just installed, under the lock.
    pub fn hold_new(&self) {
        self.0.store(HELD, Relaxed);
    }

    #[inline]
    pub fn let_go(&self) {
        self.0.store(IDLE, Release);
    }

    /// True if the caller may remove the guard, which it must do before it releases the lock.
    pub fn claim_if_idle(&self) -> bool {
        self.0.compare_exchange(IDLE, UNGUARDED, Acquire, Relaxed).is_ok()
    }
}
