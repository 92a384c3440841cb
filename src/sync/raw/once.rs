//! A one-byte record of whether an initialiser has run.
//!
//! | Phase | Next |
//! |---|---|
//! | `FRESH`, `POISONED` | `RUNNING`, by the thread that wins the attempt |
//! | `RUNNING` | `COMPLETE` or `POISONED`, by that thread |
//! | `COMPLETE` | Final |
//!
//! A waiter adds `QUEUED` to any phase but the last. The end of an attempt clears it and wakes all.

use std::ptr;

use crate::runtime::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::runtime::atomic::{AtomicU8, const_fn};
use crate::runtime::wait_queue::{self, Outcome};
use crate::runtime::{Reason, Wait};

const COMPLETE: u8 = 0;
const FRESH: u8 = 1;
const RUNNING: u8 = 2;
const POISONED: u8 = 3;
const QUEUED: u8 = 4;

pub(crate) struct RawOnce {
    state: AtomicU8,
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
    result: u8,
}

impl RawOnce {
    const_fn! {
        #[inline]
        pub(crate) fn new(complete: bool) -> RawOnce {
            RawOnce { state: AtomicU8::new(if complete { COMPLETE } else { FRESH }) }
        }
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.state.load(Acquire) == COMPLETE
    }

    /// Waits out any other attempt, and begins one if there is still a need.
    #[inline]
    pub(crate) fn begin(&self, despite_poison: bool) -> Result<Attempt<'_>, Stop> {
        loop {
            let state = self.look(despite_poison)?;
            let (phase, running) = (state & !QUEUED, state & QUEUED | RUNNING);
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
    fn look(&self, despite_poison: bool) -> Result<u8, Stop> {
        match self.state.load(Acquire) {
            COMPLETE => Err(Stop::Complete),
            state if state & !QUEUED == POISONED && !despite_poison => Err(Stop::Poisoned),
            state => Ok(state),
        }
    }

    #[cold]
    fn wait_for_change(&self, state: u8, terms: Wait) -> Result<(), Stop> {
        let mark = || self.state.compare_exchange(state, state | QUEUED, Relaxed, Relaxed).is_ok();
        match wait_queue::wait(self.address(), terms, mark) {
            Outcome::Cancelled => Err(Stop::Cancelled),
            _ => Ok(()),
        }
    }

    fn terms(&self) -> Wait {
        Wait::new(Reason::Object("once", self.address()))
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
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
        if self.once.state.swap(self.result, Release) & QUEUED != 0 {
            wait_queue::wake(self.once.address(), usize::MAX);
        }
    }
}
