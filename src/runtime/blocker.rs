//! Suspends and resumes a thread in the way that suits its kind.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use super::clock::Stamp;
use super::current::{self, Pin};
use super::parker::{Parker, Resume, Seen};
use super::survey::{self, Waiting};
use super::wait::{Wait, Wake, deadline_after};
use super::{cancel, futex, scheduler};

/// The calling thread, for the length of one wait.
pub(super) struct Blocker<'a> {
    /// The parker of the thread's record, or else the spare.
    parker: NonNull<Parker>,
    unmounts: bool,
    /// Whether the wait began with anything but its waker that could end it.
    may_give_up: bool,
    is_cancellable: bool,
    since: Stamp,
    _spare: PhantomData<&'a Parker>,
    _nested_waits_sleep: Pin,
}

impl<'a> Blocker<'a> {
    /// `spare` serves a thread that has no record, and a wait that is nested in another or pinned.
    #[inline(always)]
    pub(super) fn for_wait(wait: &Wait, spare: &'a Parker) -> Blocker<'a> {
        let may_unmount = current::can_unmount();
        let is_os_thread = || !current::is_virtual() || scheduler::is_forked_child();
        let own_parker = may_unmount || (!current::is_pinned() && is_os_thread());
        let record = if own_parker { current::record_pointer() } else { None };
        // A cancellation nudges the record's parker, so a wait on the spare would not hear of it.
        let is_cancellable = cancel::may_end(wait.on_cancel) && record.is_some();
        Blocker {
            parker: record.map_or(NonNull::from(spare), NonNull::cast),
            unmounts: may_unmount && record.is_some(),
            may_give_up: is_cancellable || wait.deadline.is_some(),
            is_cancellable,
            since: Stamp::now(),
            _spare: PhantomData,
            _nested_waits_sleep: Pin::new(),
        }
    }

    /// A record's parker is its first field, and this pointer may be cast back to the record.
    #[inline]
    pub(super) fn parker(&self) -> NonNull<Parker> {
        self.parker
    }

    #[inline]
    fn own_parker(&self) -> &Parker {
        // SAFETY: the spare is borrowed, and a thread's record outlives every call that it makes.
        unsafe { self.parker.as_ref() }
    }

    #[inline]
    pub(super) fn observe(&self) -> Seen {
        self.own_parker().observe(self.may_give_up)
    }

    #[inline]
    pub(super) fn reason_to_give_up(&self, wait: &Wait) -> Option<Wake> {
        if !self.may_give_up {
            return None;
        }
        if self.is_cancellable && cancel::ends_wait(wait.on_cancel) {
            return Some(Wake::Cancelled);
        }
        // While a timer is pending, the clock need not be read.
        let deadline =
            wait.deadline.filter(|&at| !(self.unmounts && scheduler::has_timer_by(at)))?;
        (deadline <= Instant::now()).then_some(Wake::TimedOut)
    }

    /// Called when a wait does end for the reason that was given.
    #[inline]
    pub(super) fn give_up(&self, reason: Wake, has_slept: bool) -> Wake {
        if reason == Wake::Cancelled {
            cancel::note_given_up();
        } else if self.unmounts && !has_slept {
            // The caller polls, perhaps for a thread that is queued behind it.
            scheduler::give_way();
        }
        reason
    }

    /// Suspends the thread unless its parker has changed since `seen`. May return early.
    #[inline(always)]
    pub(super) fn sleep(&self, seen: Seen, wait: &Wait) {
        let (bounded, mut wait) = (&mut None, wait);
        if self.may_give_up {
            if self.is_cancellable {
                let of_scope = cancel::deadline(wait.on_cancel);
                wait = bounded.insert(wait.until(cancel::sooner(wait.deadline, of_scope)));
            }
            if let Some(deadline) = wait.deadline.filter(|_| self.unmounts) {
                scheduler::set_timer(deadline);
            }
        }
        let waiting = Waiting { wait, since: self.since };
        if self.unmounts {
            // SAFETY: the parker heads the caller's record.
            scheduler::park(unsafe { self.parker.cast().as_ref() }, seen, &waiting);
        } else {
            sleep_in_kernel(self.own_parker(), seen, waiting);
        }
    }
}

impl Wait {
    /// Blocks for `duration`, or until a cancellation.
    #[inline]
    pub(crate) fn expire_after(self, duration: Duration) -> Wake {
        let deadline = deadline_after(duration);
        // With its timer set already, the wait has no need to read the clock again.
        if let Some(deadline) = deadline.filter(|_| !duration.is_zero() && current::can_unmount()) {
            current::pinned(|| scheduler::set_timer(deadline));
        }
        self.until(deadline).expire()
    }
}

#[inline(never)]
fn sleep_in_kernel(parker: &Parker, seen: Seen, waiting: Waiting<&Wait>) {
    if parker.commit(seen) {
        let timeout = waiting.wait.deadline.map(|at| at.saturating_duration_since(Instant::now()));
        survey::while_waiting(waiting, || futex::wait(parker.word(), seen.when_parked(), timeout));
    }
}

/// Carries out the verdict of a fire or a nudge.
///
/// # Safety
/// `verdict` is the result of a fire or a nudge of `parker`, and is acted on only once. For a
/// virtual thread the pointer covers the whole record.
#[inline]
pub(super) unsafe fn resume(parker: NonNull<Parker>, verdict: Resume) {
    match verdict {
        Resume::Nothing => {}
        // SAFETY: clearing `PARKED` gave the caller the sole right to run the thread.
        Resume::Virtual => unsafe { scheduler::resume(parker.cast()) },
        Resume::Platform => futex::wake_one(parker.as_ptr().cast()),
    }
}
