//! A one-word lock.
//!
//! | State | Meaning | Next |
//! |---|---|---|
//! | `FREE` | Nobody holds it | `HELD` or `CONTENDED`, by whoever locks; `OFFERED`, by an unlocker |
//! | `HELD` | Unlocking need wake nobody | `CONTENDED`, by a thread as it queues; `FREE` |
//! | `CONTENDED` | Unlocking wakes the first waiter | `FREE` |
//! | `OFFERED` | Kept for a starving waiter, which the unlocker has woken | `CONTENDED`, by that waiter or a pinned one |
//!
//! Whoever locks adds its [`Holder`] in the same step, and unlocking takes that away. `POISONED` is
//! kept through every step. It is here since beside the word it would double the lock's size.
//!
//! Unlocking forgets that there are waiters, and the one it wakes takes on the duty to remember:
//! it restores `CONTENDED` when it locks or queues again. Until then, running threads lock and
//! unlock at full speed and wake nobody, so there is neither a convoy nor a herd.
//!
//! A pinned waiter relies on no other waiter. It may be a carrier, inside a global allocator that
//! locks, and so the very one that would have to run them. It takes their offers, and keeps looking.

use std::ptr;
use std::time::Duration;

use super::fairness::Fairness;
use super::spin::spin_for_lock;
use crate::rt::wait_queue;
use crate::rt::wait_queue::{Outcome, Request};
use crate::rt::{Holder, LockKind, Reason, Wait, deadline_after, is_pinned, own_mark};
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicU32, const_fn};

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;
const OFFERED: u32 = 3;
const STATE: u32 = 3;
const POISONED: u32 = 4;

static KIND: LockKind = LockKind {
    name: "mutex",
    // SAFETY: the caller's promise.
    holder: |address| unsafe { &*ptr::with_exposed_provenance::<RawMutex>(address) }.holder(),
};

/// `state`, with the caller as the holder.
#[inline]
fn own(state: u32) -> u32 {
    own_mark().with_flags(state)
}

/// The terms of a wait for a lock. A pinned one ends soon, for another look.
pub(super) fn terms_for(reason: Reason, is_pinned: bool) -> Wait {
    Wait::new(reason).until(is_pinned.then(|| deadline_after(Duration::from_millis(1))).flatten())
}

pub(crate) struct RawMutex {
    word: AtomicU32,
}

impl RawMutex {
    const_fn! {
        #[inline]
        pub(crate) fn new() -> RawMutex {
            RawMutex { word: AtomicU32::new(FREE) }
        }
    }

    /// Like [`Self::lock`], or `None` if the lock is held.
    #[inline]
    pub(crate) fn try_lock(&self) -> Option<bool> {
        match self.word.compare_exchange(FREE, own(HELD), Acquire, Relaxed) {
            Ok(_) => Some(false),
            Err(word) => {
                (word & STATE == FREE && self.take(FREE, own(HELD))).then(|| self.is_poisoned())
            }
        }
    }

    /// Says whether the lock is poisoned, since a load of a word that has just been exchanged stalls.
    #[inline]
    pub(crate) fn lock(&self) -> bool {
        self.word.compare_exchange(FREE, own(HELD), Acquire, Relaxed).is_err() && {
            self.lock_contended();
            self.is_poisoned()
        }
    }

    /// Only the holder may call this.
    #[inline]
    pub(crate) fn unlock(&self) {
        if self.word.compare_exchange(own(HELD), FREE, Release, Relaxed).is_err() {
            self.unlock_contended();
        }
    }

    pub(crate) fn holder(&self) -> Option<Holder> {
        Holder::in_word(self.word.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_poisoned(&self) -> bool {
        self.word.load(Relaxed) & POISONED != 0
    }

    pub(crate) fn set_poisoned(&self, is_poisoned: bool) {
        if is_poisoned {
            self.word.fetch_or(POISONED, Relaxed);
        } else {
            self.word.fetch_and(!POISONED, Relaxed);
        }
    }

    /// Sets `bits` if the lock is in `state`, which is one that has no holder.
    fn take(&self, state: u32, bits: u32) -> bool {
        let taken = |word| (word & STATE == state).then_some(word & POISONED | bits);
        self.word.try_update(Acquire, Relaxed, taken).is_ok()
    }

    fn take_offer(&self) -> bool {
        self.take(OFFERED, own(CONTENDED))
    }

    #[cold]
    fn lock_contended(&self) {
        let mut fairness = Fairness::new();
        let mut once_locked = HELD;
        while !self.spin_to_lock_as(once_locked) {
            let is_pinned = is_pinned();
            if is_pinned && self.take_offer() {
                return;
            }
            let terms = terms_for(Reason::Lock(&KIND, self.address()), is_pinned);
            let mark_contended = |word| match word & STATE {
                FREE => None,
                state => Some(word & !STATE | state.max(CONTENDED)),
            };
            let entry = fairness.entry(Request::LockMutex);
            match wait_queue::wait_as(self.address(), entry, terms, |_| {
                self.word.try_update(Relaxed, Relaxed, mark_contended).is_ok()
            }) {
                Outcome::Granted if self.take_offer() => return,
                Outcome::Woken { others_remain } => {
                    once_locked = if others_remain { CONTENDED } else { HELD };
                    fairness.woken();
                }
                _ => {}
            }
        }
    }

    fn spin_to_lock_as(&self, once_locked: u32) -> bool {
        spin_for_lock(|| match self.word.load(Relaxed) & STATE {
            FREE if self.take(FREE, own(once_locked)) => Some(true),
            // Others have already found that spinning does not pay.
            CONTENDED | OFFERED => Some(false),
            _ => None,
        })
    }

    #[cold]
    fn unlock_contended(&self) {
        if self.word.fetch_and(POISONED, Release) & STATE == CONTENDED {
            self.wake_first();
        }
    }

    /// Another thread may have freed the mutex by now, so this touches it only on behalf of a
    /// waiter, which proves that it is still there.
    fn wake_first(&self) {
        let mut queue = wait_queue::lock(self.address());
        let granted = queue.first() == Some(Request::LockMutex) && self.take(FREE, OFFERED);
        queue.dismiss_first(granted);
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).expose_provenance()
    }
}
