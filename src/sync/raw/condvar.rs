//! A one-word condition variable.
//!
//! | Bits | Meaning | Changed by |
//! |---|---|---|
//! | `WAITERS` | A thread may be queued, or about to queue | Set by a waiter that still holds its mutex; cleared by a notifier that leaves the queue empty |
//! | The rest | How many notifications have found `WAITERS` set | Notifiers, under the queue's lock |
//!
//! A waiter queues only if the word is as it left it, so it misses no notification that comes
//! after it has released its mutex. That mutex orders everything else.

use std::ptr;
use std::time::Instant;

use super::spin::spin_for_notification;
use crate::rt::wait_queue;
use crate::rt::wait_queue::Outcome;
use crate::rt::{Reason, Wait};
use crate::sys::atomic::Ordering::Relaxed;
use crate::sys::atomic::{AtomicU32, const_fn};

const WAITERS: u32 = 1;

pub(crate) struct RawCondvar {
    state: AtomicU32,
}

/// The word, as a waiter left it.
pub(crate) struct Ticket(u32);

impl RawCondvar {
    const_fn! {
        #[inline]
        pub(crate) fn new() -> RawCondvar {
            RawCondvar { state: AtomicU32::new(0) }
        }
    }

    /// Announces a wait. The caller holds its mutex.
    #[inline]
    pub(crate) fn prepare(&self) -> Ticket {
        let state = self.state.load(Relaxed);
        let is_announced = state & WAITERS != 0;
        Ticket(if is_announced { state } else { self.state.fetch_or(WAITERS, Relaxed) | WAITERS })
    }

    /// Waits for a notification later than `ticket`. The caller has released its mutex.
    pub(crate) fn wait(&self, ticket: Ticket, deadline: Option<Instant>) -> Outcome {
        let terms = Wait::new(Reason::Object("condvar", self.address())).until(deadline);
        let is_valid = || self.state.load(Relaxed) == ticket.0;
        if spin_for_notification(|| !is_valid()) {
            return Outcome::Refused;
        }
        wait_queue::wait(self.address(), terms.unwinding_or_spurious(), is_valid)
    }

    #[inline]
    pub(crate) fn notify(&self, limit: usize) {
        if self.state.load(Relaxed) & WAITERS != 0 {
            self.wake(limit);
        }
    }

    fn wake(&self, limit: usize) {
        let mut queue = wait_queue::lock(self.address());
        queue.wake(limit);
        // This may overwrite an announcement, but it voids that waiter's ticket too.
        let count = (self.state.load(Relaxed) | WAITERS).wrapping_add(1);
        self.state.store(if queue.is_empty() { count } else { count | WAITERS }, Relaxed);
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }
}
