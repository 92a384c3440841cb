//! What sets a virtual thread apart from the rest: above all, whether it has an OS thread of its own.
//!
//! | Stage | Meaning | Next |
//! |---|---|---|
//! | `Free` | It runs on any carrier | `Leaving`, by the thread; `Wanted`, by another, or by the thread while it is pinned |
//! | `Leaving` | It is taking its carrier, and starts a replacement first | `Bound`, by the thread or that carrier |
//! | `Wanted` | Its present turn, or else its next, is its last: it keeps that carrier | `Bound`, by the thread or that carrier |
//! | `Bound` | The OS thread is no longer a carrier | |
//!
//! A carrier shows whom it runs, stops showing that when the turn ends, and then reads the stage.
//! Whoever wants a thread writes the stage, and then looks at the carriers. With a fence on each
//! side, a carrier that is seen to run a wanted thread is sure to be kept.

use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicU16, AtomicU32};

const STAGE: u16 = 0b11;
const CAUSE_SHIFT: u16 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Stage {
    Free,
    Leaving,
    Wanted,
    Bound,
}

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// It may have changed its signal mask, or have a signal pending.
    OwnMask = 1 << 2,
    /// It has asked for its CPU time.
    Metered = 1 << 3,
    /// Its `pthread_t` has been given out.
    Named = 1 << 4,
    /// It has ended, and its slot is leased to it.
    Leased = 1 << 5,
    /// `pthread_cancel` has been called on it.
    #[cfg(all_threads)]
    Cancelled = 1 << 6,
}

#[derive(Default)]
pub(crate) struct Binding {
    /// The stage, the marks and the number of the cause.
    word: AtomicU16,
}

impl Binding {
    /// False for nearly every thread, and all that a switch or a spawn has to ask.
    #[inline(always)]
    pub(crate) fn needs_care(&self) -> bool {
        self.word.load(Relaxed) & (STAGE | Mark::OwnMask as u16 | Mark::Metered as u16) != 0
    }

    #[inline]
    pub(crate) fn stage(&self) -> Stage {
        const STAGES: [Stage; 4] = [Stage::Free, Stage::Leaving, Stage::Wanted, Stage::Bound];
        STAGES[usize::from(self.word.load(Acquire) & STAGE)]
    }

    /// Moves the thread to `stage`, if it is free.
    pub(crate) fn begin(&self, stage: Stage, cause: u8) {
        let more = stage as u16 | u16::from(cause) << CAUSE_SHIFT;
        let _ = self.word.try_update(AcqRel, Acquire, |it| (it & STAGE == 0).then_some(it | more));
    }

    pub(crate) fn complete(&self) {
        self.word.fetch_or(Stage::Bound as u16, AcqRel);
    }

    #[inline]
    pub(crate) fn cause(&self) -> Option<u8> {
        let word = self.word.load(Acquire);
        (word & STAGE != 0).then_some((word >> CAUSE_SHIFT) as u8)
    }

    #[inline(always)]
    pub(crate) fn has(&self, mark: Mark) -> bool {
        self.word.load(Acquire) & mark as u16 != 0
    }

    #[inline]
    pub(crate) fn set(&self, mark: Mark) {
        if !self.has(mark) {
            self.word.fetch_or(mark as u16, AcqRel);
        }
    }

    pub(crate) fn clear(&self, mark: Mark) {
        self.word.fetch_and(!(mark as u16), AcqRel);
    }
}

/// The OS thread on which a thread runs from now to its end, once that is settled.
#[derive(Default)]
pub(crate) struct Home(AtomicU32);

impl Home {
    /// Whoever calls this names the same one.
    pub(crate) fn settle(&self, os_id: u32) {
        self.0.store(os_id, Release);
    }

    pub(crate) fn os_id(&self) -> Option<u32> {
        Some(self.0.load(Acquire)).filter(|&id| id != 0)
    }
}
