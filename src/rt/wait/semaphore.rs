//! A one-word semaphore that serves waiters strictly in order.
//!
//! | `QUEUED` | Who may take permits | Changed by |
//! |---|---|---|
//! | Clear | Anyone; the queue is empty | A thread as it queues |
//! | Set | Only the holder of the queue's lock, for the first in line | That holder, once the queue is empty |
//!
//! The other bits count the free permits. Anyone may add to them, and serves the queue if `QUEUED`
//! was set. So does a waiter that gives up, since it may have been holding back smaller requests.

use std::ptr;
use std::time::Instant;

use super::queue::{self as wait_queue, Entry, Outcome, Queue, Request};
use crate::rt::wake::terms::{Reason, Wait, Wake};
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicUsize, const_fn};

const QUEUED: usize = 1;
const PERMIT: usize = 2;

/// The callers see to it that no more than this many permits exist.
pub(crate) const MAX_PERMITS: usize = usize::MAX / PERMIT;

pub(crate) struct RawSemaphore {
    state: AtomicUsize,
}

/// The state after `permits` have been taken, if there are that many.
fn without(state: usize, permits: usize) -> Option<usize> {
    (state / PERMIT >= permits).then(|| state - permits * PERMIT)
}

impl RawSemaphore {
    const_fn! {
        pub(crate) fn new(permits: usize) -> RawSemaphore {
            RawSemaphore { state: AtomicUsize::new(permits * PERMIT) }
        }
    }

    #[inline]
    pub(crate) fn available(&self) -> usize {
        self.state.load(Relaxed) / PERMIT
    }

    #[inline]
    pub(crate) fn try_acquire(&self, permits: usize) -> bool {
        let take = |state| without(state, permits).filter(|_| state & QUEUED == 0);
        permits == 0 || self.state.try_update(Acquire, Relaxed, take).is_ok()
    }

    /// Waits in line. The caller has the permits exactly if the result is [`Wake::Woken`].
    /// Dumps show the wait as one for a `kind`.
    pub(crate) fn acquire(
        &self,
        kind: &'static str,
        permits: usize,
        deadline: Option<Instant>,
    ) -> Wake {
        let terms = Wait::new(Reason::Object(kind, self.address())).until(deadline);
        let mut entry = Entry { request: Request::Permits(permits), at_front: false };
        let wake = loop {
            let should_wait = |queue: &mut Queue| {
                let is_first = entry.at_front || queue.is_empty();
                let take = |state| without(state, permits).filter(|_| is_first);
                let take_or_mark = |state| take(state).or(Some(state | QUEUED));
                let before = self.state.try_update(Acquire, Relaxed, take_or_mark);
                before.ok().and_then(take).is_none()
            };
            match wait_queue::wait_as(self.address(), entry, terms.unwinding(), should_wait) {
                Outcome::Granted => return Wake::Woken,
                Outcome::Woken { .. } => entry.at_front = true,
                Outcome::Refused => break Wake::Woken,
                Outcome::TimedOut => break Wake::TimedOut,
                Outcome::Cancelled => break Wake::Cancelled,
            }
        };
        self.serve();
        wake
    }

    #[inline]
    pub(crate) fn release(&self, permits: usize) {
        if self.state.fetch_add(permits * PERMIT, Release) & QUEUED != 0 {
            self.serve();
        }
    }

    fn serve(&self) {
        let mut queue = wait_queue::lock(self.address());
        while let Some(Request::Permits(permits)) = queue.first() {
            if self.state.try_update(Acquire, Relaxed, |state| without(state, permits)).is_err() {
                return;
            }
            queue.dismiss_first(true);
        }
        self.state.fetch_and(!QUEUED, Relaxed);
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }
}
