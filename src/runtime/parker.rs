//! The word on which a thread parks, virtual or not.
//!
//! | Bit | Meaning | Set by | Cleared by |
//! |---|---|---|---|
//! | `PARKED` | The thread is suspended, and whoever clears this must resume it | a commit, by the thread or a claimant | a fire, a nudge, a claim |
//! | `NUDGED` | The thread should look at its deadline and its cancellation again | a nudge | [`Parker::observe`] |
//! | `PHASE` | Flips once for each waker that fires | a fire | the next fire |
//! | `VIRTUAL` | Resuming means queueing on a processor, not a futex wake | never changes | |
//!
//! No wake-up is lost: a commit succeeds only if the word is as the thread last saw it, and every
//! fire and nudge changes the word. No thread is resumed twice: only one exchange clears `PARKED`.
//!
//! A fire is a single exchange, and a waiter does not leave before it has seen that exchange. So
//! a waker needs no reference count to keep the word alive.

use super::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use super::atomic::{AtomicU32, const_fn};

const PARKED: u32 = 1;
const NUDGED: u32 = 2;
const PHASE: u32 = 4;
const VIRTUAL: u32 = 8;

#[repr(transparent)]
pub(crate) struct Parker(AtomicU32);

/// The word as its own thread saw it while running.
#[derive(Clone, Copy)]
pub(crate) struct Seen(u32);

impl Seen {
    /// Whether a waker has fired between `earlier` and this.
    #[inline]
    pub(crate) fn fired_since(self, earlier: Seen) -> bool {
        (self.0 ^ earlier.0) & PHASE != 0
    }

    /// The word's value once a park has been committed on this sighting.
    pub(crate) fn when_parked(self) -> u32 {
        self.0 | PARKED
    }
}

/// What the caller of a fire or a nudge has to do next.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[must_use]
pub(crate) enum Resume {
    Nothing,
    Virtual,
    Platform,
}

impl Parker {
    const_fn! {
        pub(crate) fn new(is_virtual: bool) -> Parker {
            Parker(AtomicU32::new(if is_virtual { VIRTUAL } else { 0 }))
        }
    }

    pub(crate) fn word(&self) -> &AtomicU32 {
        &self.0
    }

    #[inline]
    pub(crate) fn is_virtual(&self) -> bool {
        self.0.load(Relaxed) & VIRTUAL != 0
    }

    /// Reads the word and consumes a nudge. Only the parker's own thread calls this.
    #[inline]
    pub(crate) fn observe(&self) -> Seen {
        let mut word = self.0.load(Acquire);
        if word & (NUDGED | PARKED) != 0 {
            // `PARKED` is still set only after a platform thread's sleep ended by itself.
            word = self.0.fetch_and(!(NUDGED | PARKED), AcqRel) & !(NUDGED | PARKED);
        }
        Seen(word)
    }

    /// Marks the thread parked, unless something has happened since `seen`.
    #[inline]
    pub(crate) fn commit(&self, seen: Seen) -> bool {
        self.0.compare_exchange(seen.0, seen.when_parked(), AcqRel, Acquire).is_ok()
    }

    /// Takes over a parked thread, unseen by it. The claimant ends with a [`commit`](Self::commit)
    /// of the result. If that fails, a fire or a nudge came meanwhile, and it resumes the thread.
    pub(crate) fn claim(&self) -> Option<Seen> {
        let unpark = |word| (word & PARKED != 0).then_some(word & !PARKED);
        self.0.fetch_update(Acquire, Relaxed, unpark).ok().map(|word| Seen(word & !PARKED))
    }

    /// Flips the phase.
    ///
    /// # Safety
    /// The parker must be alive until the exchange, after which its thread may free it.
    #[inline]
    pub(crate) unsafe fn fire(parker: *const Parker) -> Resume {
        // SAFETY: the caller's promise. Only the atomic is borrowed, as in the release of an `Arc`.
        Self::unpark(unsafe { &(*parker).0 }, |word| word ^ PHASE)
    }

    /// Makes the thread look around, now or before it next parks.
    pub(crate) fn nudge(&self) -> Resume {
        Self::unpark(&self.0, |word| word | NUDGED)
    }

    #[inline]
    fn unpark(word: &AtomicU32, change: impl Fn(u32) -> u32) -> Resume {
        let (Ok(before) | Err(before)) =
            word.fetch_update(AcqRel, Relaxed, |word| Some(change(word) & !PARKED));
        match (before & PARKED != 0, before & VIRTUAL != 0) {
            (false, _) => Resume::Nothing,
            (true, true) => Resume::Virtual,
            (true, false) => Resume::Platform,
        }
    }
}
