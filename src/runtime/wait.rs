//! The one way to block. It unmounts a virtual thread, and puts any other to sleep.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{mem, process};

use super::blocker::Blocker;
use super::parker::Parker;
use super::waker::Waker;

/// What a thread waits for, as dumps report it. An address identifies the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Sleep,
    Park,
    /// The end of the thread with this id.
    Join(u64),
    /// The object of this kind ("mutex", "channel receive", …) at this address.
    Object(&'static str, usize),
    /// This operation ("read", "accept", …) on this descriptor.
    #[cfg(linux_kernel)]
    Descriptor(&'static str, i32),
}

/// Why a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Wake {
    /// The waker fired. This wins over a timeout or a cancellation that races with it.
    Woken,
    TimedOut,
    Cancelled,
}

/// How the caller of a wait would report a cancellation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnCancel {
    KeepWaiting,
    ReturnError,
    /// Like `ReturnError`, for a caller that may yet wait on. No work counts as given up until it
    /// calls `cancel::is_pending`.
    #[cfg_attr(not(intercept), allow(dead_code))]
    Ask,
    Unwind,
    /// For a call that may return spuriously, which it does in a build that cannot unwind.
    UnwindOrReturn,
}

/// The terms of a wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub(crate) reason: Reason,
    pub(crate) deadline: Option<Instant>,
    pub(crate) on_cancel: OnCancel,
}

/// The deadline of a timeout that starts now. One too far off to represent is no deadline.
#[inline]
pub(crate) fn deadline_after(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

impl Wait {
    #[inline]
    pub(crate) fn new(reason: Reason) -> Wait {
        Wait { reason, deadline: None, on_cancel: OnCancel::KeepWaiting }
    }

    #[inline]
    pub(crate) fn until(self, deadline: Option<Instant>) -> Wait {
        Wait { deadline, ..self }
    }

    /// Lets a cancellation end the wait. The caller then returns an error.
    #[inline]
    pub(crate) fn cancellable(self) -> Wait {
        Wait { on_cancel: OnCancel::ReturnError, ..self }
    }

    /// Lets a cancellation end the wait where unwinding is allowed. The caller then unwinds.
    #[inline]
    pub(crate) fn unwinding(self) -> Wait {
        Wait { on_cancel: OnCancel::Unwind, ..self }
    }

    /// Like [`Self::unwinding`], for a caller that then calls `cancel::unwind_or_return`.
    #[inline]
    pub(crate) fn unwinding_or_spurious(self) -> Wait {
        Wait { on_cancel: OnCancel::UnwindOrReturn, ..self }
    }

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
        let blocker = Blocker::for_wait(&self, &spare);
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
                break blocker.give_up(given_up, has_slept);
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
