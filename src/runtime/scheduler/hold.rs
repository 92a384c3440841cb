//! Keeps a parked thread from running while an inspector reads its stack.
//!
//! | A hold | Meaning | Next |
//! |---|---|---|
//! | `FREE` | Whoever unparks the thread queues it | `HELD`, by an inspector |
//! | `HELD` | An inspector may be reading the stack | `OWED`, by whoever unparks the thread; `FREE`, by that inspector |
//! | `OWED` | That inspector has to queue the thread | `FREE`, by that inspector |
//!
//! An inspector takes the hold and then reads the parker. A waker writes the parker and then reads
//! the hold. Both fence in between, so the inspector finds the thread awake, or the waker finds it
//! held. While there are no [`Inspectors`] the waker skips its fence, so an inspector runs a heavy
//! barrier as it enters.

use super::barrier;
use crate::runtime::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::runtime::atomic::{AtomicU8, AtomicUsize, const_fn, fence};

const FREE: u8 = 0;
const HELD: u8 = 1;
const OWED: u8 = 2;

/// Counts those who may take holds.
pub(super) struct Inspectors(AtomicUsize);

impl Inspectors {
    const_fn! {
        pub(super) fn new() -> Inspectors {
            Inspectors(AtomicUsize::new(0))
        }
    }

    pub(super) fn enter(&self) {
        self.0.fetch_add(1, Relaxed);
        barrier::heavy();
    }

    pub(super) fn leave(&self) {
        self.0.fetch_sub(1, Release);
    }

    /// Called by whoever has unparked a thread. Says whether an inspector will queue it instead.
    #[inline]
    pub(super) fn take_over(&self, hold: &Hold) -> bool {
        barrier::light();
        self.0.load(Acquire) != 0 && hold.owe()
    }
}

#[derive(Default)]
pub(super) struct Hold(AtomicU8);

impl Hold {
    /// Fails if another inspector has it. A thread that is found parked after this stays suspended.
    pub(super) fn take(&self) -> bool {
        let is_taken = self.0.compare_exchange(FREE, HELD, AcqRel, Acquire).is_ok();
        fence(SeqCst);
        is_taken
    }

    /// Says whether the thread was unparked meanwhile, and is the caller's to queue.
    #[must_use]
    pub(super) fn release(&self) -> bool {
        self.0.swap(FREE, AcqRel) == OWED
    }

    #[cold]
    fn owe(&self) -> bool {
        fence(SeqCst);
        self.0.compare_exchange(HELD, OWED, AcqRel, Acquire).is_ok()
    }
}
