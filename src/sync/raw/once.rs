//! A one-word record of whether an initialiser has run.
//!
//! | Phase | Next |
//! |---|---|
//! | `FRESH`, `POISONED` | `RUNNING`, by the thread that wins the attempt |
//! | `RUNNING` | `COMPLETE` or `POISONED`, by that thread |
//! | `COMPLETE` | Final |
//!
//! A waiter adds `QUEUED` to any phase but the last, or `CROWDED` if it sleeps on the word itself.
//! The end of an attempt clears both and wakes all. The rest of a `RUNNING` word is its [`Holder`].

use std::ptr;

use crate::rt::wait::futex_wait;
use crate::rt::wait_queue::{self, Outcome};
use crate::rt::{Holder, LockKind, Reason, Wait, own_mark};
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicU32, const_fn};

const COMPLETE: u32 = 0;
const FRESH: u32 = 1;
const RUNNING: u32 = 2;
const POISONED: u32 = 3;
const PHASE: u32 = 3;
const QUEUED: u32 = 4;
const CROWDED: u32 = 8;
const WAITERS: u32 = QUEUED | CROWDED;

static KIND: LockKind = LockKind {
    name: "once",
    // SAFETY: the caller's promise.
    holder: |address| unsafe { &*ptr::with_exposed_provenance::<RawOnce>(address) }.holder(),
};

pub(crate) struct RawOnce {
    state: AtomicU32,
}

/// Why a thread stopped waiting, with nothing for it to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Complete,
    Poisoned,
    Cancelled,
}

/// The right to run the initialiser. Dropping it unfinished poisons.
pub(crate) struct Attempt<'a> {
    once: &'a RawOnce,
    pub(crate) follows_a_panic: bool,
    result: u32,
}

impl RawOnce {
    const_fn! {
        #[inline]
        pub(crate) fn new(complete: bool) -> RawOnce {
            RawOnce { state: AtomicU32::new(if complete { COMPLETE } else { FRESH }) }
        }
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.state.load(Acquire) == COMPLETE
    }

    pub(crate) fn holder(&self) -> Option<Holder> {
        Holder::in_word(self.state.load(Relaxed))
    }

    /// Waits out any other attempt, and begins one if there is still a need.
    #[inline]
    pub(crate) fn begin(&self, despite_poison: bool) -> Result<Attempt<'_>, Stop> {
        loop {
            let state = self.look(despite_poison)?;
            let (phase, running) = (state & PHASE, state & WAITERS | RUNNING | own_mark().bits());
            if phase == RUNNING {
                self.wait_for_change(state, self.terms())?;
            } else if self.state.compare_exchange(state, running, Acquire, Relaxed).is_ok() {
                let follows_a_panic = phase == POISONED;
                return Ok(Attempt { once: self, follows_a_panic, result: POISONED });
            }
        }
    }

    /// Waits for other threads' attempts. It may take for ever, so it can be cancelled.
    pub(crate) fn wait(&self, despite_poison: bool) -> Stop {
        let terms = self.terms().unwinding();
        loop {
            let look = self.look(despite_poison);
            if let Err(stop) = look.and_then(|state| self.wait_for_change(state, terms)) {
                return stop;
            }
        }
    }

    #[inline]
    fn look(&self, despite_poison: bool) -> Result<u32, Stop> {
        match self.state.load(Acquire) {
            COMPLETE => Err(Stop::Complete),
            state if state & PHASE == POISONED && !despite_poison => Err(Stop::Poisoned),
            state => Ok(state),
        }
    }

    #[cold]
    fn wait_for_change(&self, state: u32, terms: Wait) -> Result<(), Stop> {
        let mark = |bit| self.state.compare_exchange(state, state | bit, Relaxed, Relaxed).is_ok();
        if futex_wait::admits(&terms) {
            if mark(CROWDED) {
                futex_wait::sleep(&self.state, state | CROWDED, terms);
            }
            return Ok(());
        }
        match wait_queue::wait(self.address(), terms, || mark(QUEUED)) {
            Outcome::Cancelled => Err(Stop::Cancelled),
            _ => Ok(()),
        }
    }

    #[cold]
    fn wake_all(&self, state: u32) {
        if state & CROWDED != 0 {
            futex_wait::wake_all(&self.state);
        }
        if state & QUEUED != 0 {
            wait_queue::wake(self.address(), usize::MAX);
        }
    }

    fn terms(&self) -> Wait {
        Wait::new(Reason::Lock(&KIND, self.address()))
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).expose_provenance()
    }
}

impl Attempt<'_> {
    #[inline]
    pub(crate) fn finish(mut self) {
        self.result = COMPLETE;
    }
}

impl Drop for Attempt<'_> {
    #[inline]
    fn drop(&mut self) {
        let state = self.once.state.swap(self.result, Release);
        if state & WAITERS != 0 {
            self.once.wake_all(state);
        }
    }
}
