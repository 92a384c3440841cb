//! Suspends and resumes a thread in the way that suits its kind.

use std::ptr::NonNull;
use std::time::Instant;

use super::clock::Stamp;
use super::current::{self, Pin};
use super::parker::{Parker, Resume, Seen};
use super::record::Record;
use super::survey::{self, Waiting};
use super::wait::{OnCancel, Wait, Wake};
use super::{cancel, futex, scheduler};

/// The calling thread, for the length of one wait.
pub(super) struct Blocker {
    /// Absent on a thread that has no record, and in a wait that is nested in another or pinned.
    record: Option<NonNull<Record>>,
    /// Stands in for the record's parker.
    spare: Parker,
    unmounts: bool,
    since: Stamp,
    _nested_waits_sleep: Pin,
}

impl Blocker {
    #[inline(always)]
    pub(super) fn enter() -> Blocker {
        let unmounts = current::can_unmount();
        let is_os_thread = || !current::is_virtual() || scheduler::is_forked_child();
        let own_parker = unmounts || (!current::is_pinned() && is_os_thread());
        let record = if own_parker { current::record_pointer() } else { None };
        let (spare, since) = (Parker::new(false), Stamp::now());
        Blocker { record, spare, unmounts, since, _nested_waits_sleep: Pin::new() }
    }

    /// A record's parker is its first field, and this pointer may be cast back to the record.
    #[inline]
    pub(super) fn parker(&self) -> NonNull<Parker> {
        self.record.map_or(NonNull::from(&self.spare), NonNull::cast)
    }

    #[inline]
    fn record(&self) -> Option<&Record> {
        // SAFETY: a thread's record outlives every call that the thread makes.
        self.record.map(|record| unsafe { record.as_ref() })
    }

    #[inline]
    fn own_parker(&self) -> &Parker {
        self.record().map_or(&self.spare, |record| &record.parker)
    }

    #[inline]
    pub(super) fn observe(&self) -> Seen {
        self.own_parker().observe()
    }

    /// A cancellation nudges the record's parker, so a wait on the spare would not hear of it.
    #[inline]
    fn can_be_cancelled(&self, wait: &Wait) -> bool {
        wait.on_cancel != OnCancel::KeepWaiting && self.record.is_some()
    }

    #[inline]
    pub(super) fn reason_to_give_up(&self, wait: &Wait) -> Option<Wake> {
        if self.can_be_cancelled(wait) && cancel::ends_wait(wait.on_cancel) {
            return Some(Wake::Cancelled);
        }
        wait.deadline.is_some_and(|deadline| deadline <= Instant::now()).then_some(Wake::TimedOut)
    }

    /// Called when a wait does end for the reason that was given.
    #[inline]
    pub(super) fn give_up(&self, reason: Wake) -> Wake {
        if reason == Wake::Cancelled {
            cancel::note_given_up();
        }
        reason
    }

    /// Suspends the thread unless its parker has changed since `seen`. May return early.
    #[inline(always)]
    pub(super) fn sleep(&self, seen: Seen, wait: &Wait) {
        let bounded;
        let wait = match self.can_be_cancelled(wait).then(|| cancel::deadline(wait.on_cancel)) {
            Some(of_scope @ Some(_)) => {
                bounded = wait.until(cancel::sooner(wait.deadline, of_scope));
                &bounded
            }
            _ => wait,
        };
        match self.record().filter(|_| self.unmounts) {
            Some(record) => scheduler::park(record, seen, &Waiting { wait, since: self.since }),
            None => self.sleep_in_kernel(seen, wait),
        }
    }

    #[inline(never)]
    fn sleep_in_kernel(&self, seen: Seen, wait: &Wait) {
        let parker = self.own_parker();
        if parker.commit(seen) {
            let timeout = wait.deadline.map(|at| at.saturating_duration_since(Instant::now()));
            let sleep = || futex::wait(parker.word(), seen.when_parked(), timeout);
            survey::while_waiting(Waiting { wait, since: self.since }, sleep);
        }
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
