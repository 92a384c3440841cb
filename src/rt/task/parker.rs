//! The word on which a thread parks, virtual or not.
//!
//! | Bit | Meaning | Set by | Cleared by |
//! |---|---|---|---|
//! | `PARKED` | The thread is suspended, and whoever clears this must resume it | a commit | a fire, a nudge |
//! | `LISTENING` | The thread has a deadline or can be cancelled, and has looked at both since the last nudge | [`Parker::observe`] | a nudge, [`Parker::observe`] |
//! | `PHASE` | Flips once for each waker that fires | a fire | the next fire |
//! | `VIRTUAL` | Resuming means queueing on a processor, not a futex wake | a spawn | an eviction, and the thread once it is bound |
//! | `RELAY` | No thread parks here, and the word never changes. A fire calls a function | its maker | |
//!
//! No wake-up is lost: a commit succeeds only if the word is as the thread last saw it, and every
//! fire changes the word. So does a nudge, unless the thread is not listening. It then has yet to
//! look, and since both sides fence, it will see the cause of the nudge.
//!
//! No thread is resumed twice: only one write clears `PARKED`. That need not be an exchange if the
//! thread is not listening, since its one waker is then the only writer.
//!
//! An *eviction* clears `PARKED` and `VIRTUAL` behind that waker's back, and so may be overwritten. The
//! thread then finds that it has been woken, and its hold keeps the waker from queueing it again.
//!
//! A fire is a single write, and a waiter does not leave before it has seen that write. So a waker
//! needs no reference count to keep the word alive.

use std::ptr::NonNull;

use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sys::atomic::{AtomicU32, const_fn, fence};

pub(crate) const PARKED: u32 = 1;
const LISTENING: u32 = 2;
const PHASE: u32 = 4;
const VIRTUAL: u32 = 8;
const RELAY: u32 = 16;

#[repr(transparent)]
pub(crate) struct Parker(AtomicU32);

/// Takes a parker's place behind a waker, and heads whatever `pass_on` needs.
#[repr(C)]
pub(crate) struct Relay {
    parker: Parker,
    pub(crate) pass_on: unsafe fn(NonNull<Relay>),
}

impl Relay {
    #[inline]
    pub(crate) fn new(pass_on: unsafe fn(NonNull<Relay>)) -> Relay {
        Relay { parker: Parker(AtomicU32::new(RELAY)), pass_on }
    }
}

/// The word as its own thread saw it while running.
#[derive(Clone, Copy)]
pub(crate) struct Seen(u32);

impl Seen {
    /// Whether a waker has fired between `earlier` and this.
    #[inline]
    pub(crate) fn fired_since(self, earlier: Seen) -> bool {
        (self.0 ^ earlier.0) & PHASE != 0
    }

    #[inline]
    #[cfg_attr(not(virtual_threads), allow(dead_code))]
    pub(crate) fn is_virtual(self) -> bool {
        self.0 & VIRTUAL != 0
    }

    /// The word's value once a park has been committed on this sighting. Never zero.
    #[inline]
    pub(crate) fn when_parked(self) -> u32 {
        self.0 | PARKED
    }

    /// Undoes [`Self::when_parked`].
    #[inline]
    #[cfg_attr(not(virtual_threads), allow(dead_code))]
    pub(crate) fn from_parked(word: u32) -> Seen {
        Seen(word & !PARKED)
    }
}

/// What the caller of a fire or a nudge has to do next.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[must_use]
pub(crate) enum Resume {
    Nothing,
    Virtual,
    Platform,
    Relay,
}

impl Resume {
    /// For whoever has cleared `PARKED`, if it was set, in the word that was `before`.
    #[inline]
    fn after_unparking(before: u32) -> Resume {
        if before & (PARKED | VIRTUAL) == PARKED | VIRTUAL {
            Resume::Virtual
        } else if before & PARKED != 0 {
            Resume::Platform
        } else {
            Resume::Nothing
        }
    }
}

impl Parker {
    const_fn! {
        #[inline]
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

    /// Whether the thread is parked, and on no OS thread.
    #[cfg_attr(not(virtual_threads), allow(dead_code))]
    pub(crate) fn is_unmounted(&self) -> bool {
        self.0.load(Acquire) & (PARKED | VIRTUAL) == PARKED | VIRTUAL
    }

    /// Unparks a thread that is unmounted, and says whether it was. The caller has its hold.
    #[cfg_attr(not(virtual_threads), allow(dead_code))]
    pub(crate) fn evict(&self) -> bool {
        const BOTH: u32 = PARKED | VIRTUAL;
        self.0.try_update(AcqRel, Acquire, |it| (it & BOTH == BOTH).then_some(it & !BOTH)).is_ok()
    }

    /// For a bound thread's own use. Says whether that changed anything.
    #[cfg_attr(not(virtual_threads), allow(dead_code))]
    pub(crate) fn make_platform(&self) -> bool {
        self.0.fetch_and(!VIRTUAL, AcqRel) & VIRTUAL != 0
    }

    /// Reads the word, and says whether nudges are wanted from now on. Only the parker's own thread
    /// calls this, and afterwards looks at whatever it `listens` for.
    #[inline]
    pub(crate) fn observe(&self, listens: bool) -> Seen {
        let wanted = if listens { LISTENING } else { 0 };
        match self.0.load(Acquire) {
            word if word & (LISTENING | PARKED) == wanted => Seen(word),
            _ => self.settle(wanted),
        }
    }

    /// `PARKED` is still set only after a platform thread's sleep ended by itself.
    #[inline(never)]
    fn settle(&self, wanted: u32) -> Seen {
        let settled = |word| word & !(LISTENING | PARKED) | wanted;
        let (Ok(before) | Err(before)) = self.0.try_update(AcqRel, Relaxed, |w| Some(settled(w)));
        if wanted == LISTENING {
            fence(SeqCst);
        }
        Seen(settled(before))
    }

    /// Marks the thread parked, unless something has happened since `seen`.
    #[inline]
    pub(crate) fn commit(&self, seen: Seen) -> bool {
        self.0.compare_exchange(seen.0, seen.when_parked(), AcqRel, Acquire).is_ok()
    }

    /// Flips the phase.
    ///
    /// # Safety
    /// The parker must be alive until the write, after which its thread may free it.
    #[inline]
    pub(crate) unsafe fn fire(parker: *const Parker) -> Resume {
        // SAFETY: the caller's promise. Only the atomic is borrowed, as in the release of an `Arc`.
        let word = unsafe { &(*parker).0 };
        let fired = |before: u32| (before ^ PHASE) & !PARKED;
        let before = word.load(Acquire);
        if before & !PHASE == PARKED | VIRTUAL {
            word.store(fired(before), Release);
            return Resume::Virtual;
        }
        if before == RELAY {
            return Resume::Relay;
        }
        let (Ok(before) | Err(before)) = word.try_update(AcqRel, Relaxed, |w| Some(fired(w)));
        Resume::after_unparking(before)
    }

    /// Makes the thread look around, now or before it next parks with something to look at.
    pub(crate) fn nudge(&self) -> Resume {
        let nudged = |word| (word & LISTENING != 0).then_some(word & !(LISTENING | PARKED));
        let attempt = || self.0.try_update(AcqRel, Relaxed, nudged);
        let outcome = attempt().or_else(|_| {
            fence(SeqCst);
            attempt()
        });
        outcome.map_or(Resume::Nothing, Resume::after_unparking)
    }
}
