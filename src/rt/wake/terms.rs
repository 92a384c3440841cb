//! The terms of a wait: what it is for, and what may end it early.

use std::time::{Duration, Instant};

use crate::rt::task::holder::LockKind;
use crate::rt::time::clock::Stamp;

/// What a thread waits for, as dumps report it. An address identifies the object.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reason {
    Sleep,
    Park,
    /// The end of the thread with this id.
    Join(u64),
    /// The object of this kind ("condvar", "channel receive", …) at this address.
    Object(&'static str, usize),
    /// The lock of this kind at this exposed address, which the waiter borrows.
    Lock(&'static LockKind, usize),
    /// This operation ("read", "accept", …) on this descriptor.
    #[cfg(linux_kernel)]
    Descriptor(&'static str, i32),
}

impl Reason {
    /// The word for it in dumps and profiles.
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Reason::Sleep => "sleep",
            Reason::Park => "park",
            Reason::Join(_) => "join",
            Reason::Object(kind, _) => kind,
            Reason::Lock(kind, _) => kind.name,
            #[cfg(linux_kernel)]
            Reason::Descriptor(kind, _) => kind,
        }
    }
}

/// Why a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Wake {
    /// The waker fired. This wins over a timeout or a cancellation that races with it.
    Woken,
    TimedOut,
    Cancelled,
    /// A signal's handler has run, and the terms said to end then.
    Interrupted,
}

/// What a signal that is aimed at a thread does to its wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(linux_kernel), expect(dead_code))]
pub(crate) enum OnSignal {
    KeepWaiting,
    /// Only that of `pthread_cancel` ends the wait, as it does in the two below.
    #[cfg_attr(not(virtual_threads), allow(dead_code))]
    EndIfCancelled,
    /// It ends the wait unless its handler has `SA_RESTART`.
    EndUnlessRestarted,
    End,
}

/// How the caller of a wait would report a cancellation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnCancel {
    KeepWaiting,
    ReturnError,
    /// Like `ReturnError`, for a caller that may yet wait on. No work counts as given up until it
    /// calls `cancel::is_pending`.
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
    pub(crate) on_signal: OnSignal,
}

/// The deadline of a timeout that starts now. One too far off to represent is no deadline.
#[inline]
pub(crate) fn deadline_after(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

impl Wait {
    #[inline]
    pub(crate) fn new(reason: Reason) -> Wait {
        Wait {
            reason,
            deadline: None,
            on_cancel: OnCancel::KeepWaiting,
            on_signal: OnSignal::KeepWaiting,
        }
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

    /// Lets a signal end the wait as it would a system call, which is not restarted if it `is_timed`.
    #[inline]
    #[cfg(linux_kernel)]
    pub(crate) fn interruptible(self, is_timed: bool) -> Wait {
        Wait {
            on_signal: if is_timed { OnSignal::End } else { OnSignal::EndUnlessRestarted },
            ..self
        }
    }

    /// Lets `pthread_cancel` end the wait.
    #[cfg(virtual_threads)]
    pub(crate) fn as_cancellation_point(self) -> Wait {
        Wait { on_signal: OnSignal::EndIfCancelled, ..self }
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
}

/// A wait in progress.
#[derive(Clone, Copy)]
pub(crate) struct Waiting<W = Wait> {
    pub(crate) wait: W,
    pub(crate) since: Stamp,
}

impl Waiting<&Wait> {
    pub(crate) fn copied(&self) -> Waiting {
        Waiting { wait: *self.wait, since: self.since }
    }
}
