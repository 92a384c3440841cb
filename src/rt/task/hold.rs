//! Keeps a parked thread from running while an inspector reads its stack.
//!
//! | A hold | Meaning | Next |
//! |---|---|---|
//! | `FREE` | Whoever unparks the thread queues it | `HELD`, by an inspector |
//! | `HELD` | An inspector may be reading the stack | `OWED`, by whoever unparks the thread; `FREE` or `EVICTED`, by that inspector |
//! | `EVICTED` | The inspector has unparked and queued the thread. A waker may think that it has done the first | `FREE`, by such a waker |
//! | `OWED` | That inspector has to queue the thread | `FREE`, by that inspector |
//!
//! An inspector takes the hold and then reads the parker. A waker writes the parker and then reads
//! the hold. Both fence in between, so the inspector finds the thread awake, or the waker finds it
//! held. While there are no [`Inspectors`] the waker skips its fence, so an inspector runs a heavy
//! barrier as it enters.

use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sys::atomic::{AtomicU8, AtomicUsize, const_fn, fence};
use crate::sys::membarrier;

const FREE: u8 = 0;
const HELD: u8 = 1;
const OWED: u8 = 2;
const EVICTED: u8 = 3;

/// Counts those who may take holds.
pub(crate) struct Inspectors(AtomicUsize);

impl Inspectors {
    const_fn! {
        pub(crate) fn new() -> Inspectors {
            Inspectors(AtomicUsize::new(0))
        }
    }

    pub(crate) fn enter(&self) {
        self.0.fetch_add(1, Relaxed);
        membarrier::heavy();
    }

    pub(crate) fn leave(&self) {
        self.0.fetch_sub(1, Release);
    }

    /// Called by whoever has unparked a thread. Says whether an inspector will queue it instead.
    #[inline]
    pub(crate) fn take_over(&self, hold: &Hold) -> bool {
        membarrier::light();
        self.0.load(Acquire) != 0 && hold.owe()
    }
}

#[derive(Default)]
pub(crate) struct Hold(AtomicU8);

impl Hold {
    /// Fails if another inspector has it. A thread that is found parked after this stays suspended.
    pub(crate) fn take(&self) -> bool {
        let is_taken = self.0.compare_exchange(FREE, HELD, AcqRel, Acquire).is_ok();
        fence(SeqCst);
        is_taken
    }

    /// Says whether the thread was unparked meanwhile, and is the caller's to queue.
    #[must_use]
    pub(crate) fn release(&self) -> bool {
        self.0.swap(FREE, AcqRel) == OWED
    }

    /// Takes the place of the release. Says whether the thread is the caller's to queue: `evict` has
    /// unparked it, or a waker has.
    #[must_use]
    pub(crate) fn end_by_eviction(&self, evict: impl FnOnce() -> bool) -> bool {
        if !evict() {
            return self.release();
        }
        if self.0.compare_exchange(HELD, EVICTED, AcqRel, Acquire).is_err() {
            self.0.store(FREE, Release);
        }
        true
    }

    #[inline]
    pub(crate) fn is_evicted(&self) -> bool {
        self.0.load(Acquire) == EVICTED
    }

    /// Tells a waker whether its thread has been queued without it. If so the task may now be freed.
    #[inline]
    pub(crate) fn take_eviction(&self) -> bool {
        self.is_evicted() && {
            self.0.store(FREE, Release);
            true
        }
    }

    #[cold]
    fn owe(&self) -> bool {
        fence(SeqCst);
        self.0.compare_exchange(HELD, OWED, AcqRel, Acquire).is_ok()
    }
}
