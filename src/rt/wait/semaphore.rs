//! A one-word semaphore that serves waiters strictly in order.
//!
//! | `QUEUED` | Who may take permits | Changed by |
//! |---|---|---|
//! | Clear | Anyone; the queue is empty | A thread as it queues |
//! | Set | Only the holder of the queue's lock, for the first in line | That holder, once the queue is empty |
//!
//! The other bits count the free permits. Anyone may add to them, and serves the queue if `QUEUED`
//! was set. So does a waiter that gives up, since it may have been holding back smaller requests.
//!
//! While there is a line, permits can pass to it under the queue's lock without being counted, and a
//! newcomer joins it without a look. So the word is not written, and stays in every core's cache.

use std::time::Instant;
use std::{mem, ptr};

use super::queue::{self as wait_queue, Entry, Outcome, Queue, Request};
use crate::rt::wake::terms::{Reason, Wait, Wake};
use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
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
                if !entry.at_front && !queue.is_empty() {
                    return true;
                }
                let take = |state| without(state, permits);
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
        self.serve(0);
        wake
    }

    #[inline]
    pub(crate) fn release(&self, permits: usize) {
        if self.state.fetch_add(permits * PERMIT, Release) & QUEUED != 0 {
            self.serve(0);
        }
    }

    /// Does what [`release`](Self::release) does: faster if there is a line, and slower if not.
    pub(crate) fn pass_on(&self, permits: usize) {
        if self.state.load(Relaxed) & QUEUED != 0 {
            self.serve(permits)
        } else {
            self.release(permits)
        }
    }

    /// Serves the line from the caller's `spare` permits and the free ones, and frees what is left.
    fn serve(&self, mut spare: usize) {
        let mut queue = wait_queue::lock(self.address());
        while let Some(Request::Permits(wanted)) = queue.first() {
            let exchange = |state| without(state + spare * PERMIT, wanted);
            if wanted <= spare {
                spare -= wanted;
            } else if self.state.try_update(AcqRel, Relaxed, exchange).is_ok() {
                spare = 0;
            } else if spare != 0 {
                self.state.fetch_add(mem::take(&mut spare) * PERMIT, Release);
                continue;
            } else {
                return queue.unlock_and_prefetch();
            }
            queue.dismiss_first(true);
        }
        let reopen = |state| Some((state & !QUEUED) + spare * PERMIT);
        let _ = self.state.try_update(Release, Relaxed, reopen);
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }
}
