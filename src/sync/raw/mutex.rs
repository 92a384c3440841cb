//! A one-byte lock.
//!
//! | State | Meaning | Next |
//! |---|---|---|
//! | `FREE` | Nobody holds it | `HELD` or `CONTENDED`, by whoever locks; `OFFERED`, by an unlocker |
//! | `HELD` | Unlocking need wake nobody | `CONTENDED`, by a thread as it queues; `FREE` |
//! | `CONTENDED` | Unlocking wakes the first waiter | `FREE` |
//! | `OFFERED` | Kept for a starving waiter, which the unlocker has woken | `CONTENDED`, by that waiter or a pinned one |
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
use crate::rt::{Reason, Wait, deadline_after, is_pinned};
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicU8, const_fn};

const FREE: u8 = 0;
const HELD: u8 = 1;
const CONTENDED: u8 = 2;
const OFFERED: u8 = 3;

/// The terms of a wait for a lock. A pinned one ends soon, for another look.
pub(super) fn terms_for(reason: Reason, is_pinned: bool) -> Wait {
    Wait::new(reason).until(is_pinned.then(|| deadline_after(Duration::from_millis(1))).flatten())
}

pub(crate) struct RawMutex {
    state: AtomicU8,
}

impl RawMutex {
    const_fn! {
        #[inline]
        pub(crate) fn new() -> RawMutex {
            RawMutex { state: AtomicU8::new(FREE) }
        }
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> bool {
        self.try_lock_as(HELD)
    }

    #[inline]
    pub(crate) fn lock(&self) {
        if !self.try_lock() {
            self.lock_contended();
        }
    }

    /// Only the holder may call this.
    #[inline]
    pub(crate) fn unlock(&self) {
        if self.state.swap(FREE, Release) == CONTENDED {
            self.wake_first();
        }
    }

    #[inline]
    fn try_lock_as(&self, state: u8) -> bool {
        self.state.compare_exchange(FREE, state, Acquire, Relaxed).is_ok()
    }

    fn take_offer(&self) -> bool {
        self.state.compare_exchange(OFFERED, CONTENDED, Acquire, Relaxed).is_ok()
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
            let terms = terms_for(Reason::Object("mutex", self.address()), is_pinned);
            let mark_contended = |state: u8| (state != FREE).then_some(state.max(CONTENDED));
            let entry = fairness.entry(Request::LockMutex);
            match wait_queue::wait_as(self.address(), entry, terms, |_| {
                self.state.try_update(Relaxed, Relaxed, mark_contended).is_ok()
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

    fn spin_to_lock_as(&self, once_locked: u8) -> bool {
        spin_for_lock(|| match self.state.load(Relaxed) {
            FREE if self.try_lock_as(once_locked) => Some(true),
            // Others have already found that spinning does not pay.
            CONTENDED | OFFERED => Some(false),
            _ => None,
        })
    }

    /// Another thread may have freed the mutex by now, so this touches it only on behalf of a
    /// waiter, which proves that it is still there.
    #[cold]
    fn wake_first(&self) {
        let mut queue = wait_queue::lock(self.address());
        let granted = queue.first() == Some(Request::LockMutex) && self.try_lock_as(OFFERED);
        queue.dismiss_first(granted);
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }
}
