//! Gets a thread going again, in the way that suits its kind.

use std::ptr::NonNull;

use crate::rt::sched;
use crate::rt::task::parker::{Parker, Relay, Resume};
use crate::sys::futex;

/// Carries out the verdict of a fire or a nudge.
///
/// # Safety
/// `verdict` is the result of a fire or a nudge of `parker`, and is acted on only once. For a
/// virtual thread the pointer covers the whole task.
#[inline]
pub(crate) unsafe fn resume(parker: NonNull<Parker>, verdict: Resume) {
    match verdict {
        Resume::Nothing => {}
        // SAFETY: clearing `PARKED` gave the caller the sole right to run the thread.
        Resume::Virtual => unsafe { sched::resume(parker.cast()) },
        Resume::Platform => futex::wake_one(parker.as_ptr().cast()),
        // SAFETY: the parker heads a relay, which lives until it has passed the fire on.
        Resume::Relay => unsafe { (parker.cast::<Relay>().as_ref().pass_on)(parker.cast()) },
    }
}

/// Makes the thread check its deadline and its cancellation, now or before it next waits for them.
pub(crate) fn nudge(thread: &crate::rt::task::header::TaskRef) {
    // SAFETY: the verdict is this parker's, and the pointer covers the task.
    unsafe { resume(thread.as_raw().cast(), thread.parker.nudge()) }
}
