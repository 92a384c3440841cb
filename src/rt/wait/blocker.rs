//! Suspends a thread in the way that suits its kind.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::time::Instant;

use super::cancel;
use crate::rt::bind::{interrupt, own};
use crate::rt::sched;
use crate::rt::task::current;
use crate::rt::task::parker::{Parker, Seen};
use crate::rt::task::pin::{self, Pin};
use crate::rt::thread::registry;
use crate::rt::time::clock::Stamp;
use crate::rt::time::timers;
use crate::rt::wake::terms::{Wait, Waiting, Wake};
use crate::sys::{fork, futex};

/// The calling thread, for the length of one wait.
pub(crate) struct Blocker<'a> {
    /// The parker of the thread's record, or else the spare.
    parker: NonNull<Parker>,
    unmounts: bool,
    /// Whether the wait began with anything but its waker that could end it.
    may_give_up: bool,
    is_cancellable: bool,
    /// A signal may end the wait, as when the thread has been bound since it began.
    is_interruptible: bool,
    since: Stamp,
    _spare: PhantomData<&'a Parker>,
    _nested_waits_sleep: Pin,
}

impl<'a> Blocker<'a> {
    /// `spare` serves a thread that has no record, and a wait that is nested in another or pinned.
    #[inline(always)]
    pub(crate) fn for_wait(wait: &Wait, spare: &'a Parker) -> Blocker<'a> {
        let may_unmount = pin::can_unmount();
        let is_os_thread = || !current::is_virtual() || fork::is_child();
        let own_parker = may_unmount || (!pin::is_pinned() && is_os_thread());
        let record = if own_parker { current::pointer() } else { None };
        // A cancellation nudges the record's parker, so a wait on the spare would not hear of it.
        let is_cancellable = cancel::may_end(wait.on_cancel) && record.is_some();
        let is_interruptible = !may_unmount && interrupt::may_end(wait.on_signal);
        Blocker {
            parker: record.map_or(NonNull::from(spare), NonNull::cast),
            unmounts: may_unmount && record.is_some(),
            may_give_up: is_cancellable || is_interruptible || wait.deadline.is_some(),
            is_cancellable,
            is_interruptible,
            since: Stamp::now(),
            _spare: PhantomData,
            _nested_waits_sleep: Pin::new(),
        }
    }

    /// A record's parker is its first field, and this pointer may be cast back to the record.
    #[inline]
    pub(crate) fn parker(&self) -> NonNull<Parker> {
        self.parker
    }

    #[inline]
    fn own_parker(&self) -> &Parker {
        // SAFETY: the spare is borrowed, and a thread's record outlives every call that it makes.
        unsafe { self.parker.as_ref() }
    }

    #[inline]
    pub(crate) fn observe(&self) -> Seen {
        self.own_parker().observe(self.may_give_up)
    }

    #[inline]
    pub(crate) fn reason_to_give_up(&self, wait: &Wait) -> Option<Wake> {
        if !self.may_give_up {
            return None;
        }
        if self.is_cancellable && cancel::ends_wait(wait.on_cancel) {
            return Some(Wake::Cancelled);
        }
        if self.is_interruptible && interrupt::ends_wait(wait.on_signal) {
            return Some(Wake::Interrupted);
        }
        // While a timer is pending, the clock need not be read.
        let deadline = wait.deadline.filter(|&at| !(self.unmounts && timers::has_own_by(at)))?;
        (deadline <= Instant::now()).then_some(Wake::TimedOut)
    }

    /// Called when a wait does end for the reason that was given.
    #[inline]
    pub(crate) fn give_up(&self, reason: Wake, wait: &Wait, has_slept: bool) -> Wake {
        if reason == Wake::Cancelled {
            cancel::note_given_up();
        } else if reason == Wake::Interrupted {
            interrupt::note_given_up(wait.on_signal);
        } else if self.unmounts && !has_slept {
            // The caller polls, perhaps for a thread that is queued behind it.
            sched::give_way();
        }
        reason
    }

    /// Suspends the thread unless its parker has changed since `seen`. May return early.
    #[inline(always)]
    pub(crate) fn sleep(&mut self, seen: Seen, wait: &Wait) {
        let (bounded, mut wait) = (&mut None, wait);
        if self.may_give_up {
            if self.is_cancellable {
                let of_scope = cancel::deadline(wait.on_cancel);
                wait = bounded.insert(wait.until(cancel::sooner(wait.deadline, of_scope)));
            }
            if let Some(deadline) = wait.deadline.filter(|_| self.unmounts) {
                timers::set_own(deadline);
            }
        }
        let waiting = Waiting { wait, since: self.since };
        if self.unmounts {
            // SAFETY: the parker heads the caller's task.
            let thread = unsafe { self.parker.cast().as_ref() };
            if !sched::park(thread, seen, ptr::from_ref(&waiting).cast()) {
                (self.unmounts, self.may_give_up, self.is_interruptible) = (false, true, true);
            }
        } else {
            sleep_in_kernel(self.own_parker(), seen, waiting);
        }
    }
}

#[inline(never)]
fn sleep_in_kernel(parker: &Parker, seen: Seen, waiting: Waiting<&Wait>) {
    if seen.is_virtual() && own::is_bound() {
        current::with(own::sleep_as_platform_thread);
    } else if parker.commit(seen) {
        let timeout = waiting.wait.deadline.map(|at| at.saturating_duration_since(Instant::now()));
        registry::while_waiting(waiting, || {
            futex::wait(parker.word(), seen.when_parked(), timeout)
        });
    }
}
