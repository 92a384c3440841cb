//! The one way to block. It unmounts a virtual thread, and puts any other to sleep.

use std::cell::Cell;
use std::{mem, process};

use super::blocker::Blocker;
use crate::rt::task::parker::Parker;
use crate::rt::wake::terms::{OnCancel, Reason, Wait, Wake};
use crate::rt::wake::wait_group::WaitGroup;
use crate::rt::wake::waker::{Event, Waker};

impl Wait {
    /// Blocks until the deadline or a cancellation.
    #[inline]
    pub(crate) fn expire(self) -> Wake {
        let kept = Cell::new(None);
        self.block(|waker| kept.set(Some(waker)), || kept.take())
    }

    /// Blocks until the waker given to `publish` fires. There are no spurious wake-ups.
    ///
    /// `publish` stores the waker for another thread, or drops it if there is no need to wait.
    /// After a timeout or a cancellation `withdraw` tries to get it back. If another thread has
    /// taken it already, the wait goes on until that thread fires it. So memory that the waker's
    /// holder uses, on this stack too, stays valid for as long as it holds the waker.
    ///
    /// Neither closure can unmount, and a panic in either aborts the process.
    #[inline(always)]
    pub(crate) fn block(
        mut self,
        publish: impl FnOnce(Waker),
        withdraw: impl FnOnce() -> Option<Waker>,
    ) -> Wake {
        let spare = Parker::new(false);
        let mut blocker = Blocker::for_wait(&self, &spare);
        let parker = blocker.parker();
        let waker_is_out = AbortOnDrop;
        let start = blocker.observe();
        // SAFETY: this function returns only once the waker has fired or been defused, and it
        // cannot unwind. The parker is the thread's own, or `spare`.
        publish(unsafe { Waker::new(parker) });

        let (mut withdraw, mut has_slept) = (Some(withdraw), false);
        let wake = loop {
            let seen = blocker.observe();
            if seen.fired_since(start) {
                break Wake::Woken;
            }
            let Some(given_up) = blocker.reason_to_give_up(&self) else {
                blocker.sleep(seen, &self);
                has_slept = true;
                continue;
            };
            if let Some(waker) = withdraw.take().and_then(|withdraw| withdraw()) {
                assert!(waker.id() == parker.addr().get(), "withdrew another thread's waker");
                waker.defuse();
                if (self.on_cancel, given_up) == (OnCancel::Ask, Wake::Cancelled) {
                    break given_up;
                }
                break blocker.give_up(given_up, &self, has_slept);
            }
            self = Wait::new(self.reason);
        };
        mem::forget(waker_is_out);
        wake
    }
}

struct AbortOnDrop;

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        process::abort();
    }
}

impl Event {
    /// Blocks until the flag is set. A second waiter at the same time returns at once.
    #[inline]
    pub(crate) fn wait(&self, wait: Wait) -> Wake {
        if self.is_set() {
            return Wake::Woken;
        }
        wait.block(|waker| self.publish(waker), || self.withdraw())
    }
}

impl WaitGroup {
    /// Waits for every member. Says whether one panicked and was not joined.
    pub(crate) fn close(&self) -> bool {
        self.stop_admitting();
        let _ = self.wait("scope", OnCancel::KeepWaiting);
        self.has_unseen_panic()
    }

    /// Waits for every member, after [`Self::stop_admitting`].
    pub(crate) fn wait(&self, kind: &'static str, on_cancel: OnCancel) -> Wake {
        let reason = Reason::Object(kind, (&raw const *self).addr());
        self.emptied.wait(Wait { on_cancel, ..Wait::new(reason) })
    }
}
