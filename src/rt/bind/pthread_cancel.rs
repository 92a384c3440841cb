//! Brings a `pthread_cancel` to a thread that began as a virtual one.
//!
//! The canceller marks the thread, binds it and signals it. glibc does the rest: the thread *accepts*
//! by cancelling itself, and its next cancellation point unwinds it. That must not be one that the
//! runtime has reached. So within a call to the runtime a request only ends the wait.
//!
//! | Place | The signal | Next |
//! |---|---|---|
//! | `Outside` | does nothing | `InRoutine`, as a start routine begins |
//! | `InRoutine` | has it accept | `InCall`; `Outside` |
//! | `InCall` | nudges it | `CutShort`, if that ends a wait; `InRoutine`, where it looks at its mark |
//! | `CutShort` | does nothing | `InRoutine`, where it accepts and unwinds |

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use crate::context::cancellation;
use crate::rt::resume::nudge;
use crate::rt::task::binding::Mark;
use crate::rt::task::current;
use crate::rt::wake::terms::OnSignal;
use crate::sys::errno;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    InRoutine,
    InCall,
    CutShort,
}

thread_local! {
    static PLACE: Cell<Place> = const { Cell::new(Place::Outside) };
    /// The present call has disabled a cancellation that could have acted.
    static IS_HELD_BACK: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
fn move_to(place: Place) {
    compiler_fence(SeqCst);
    PLACE.set(place);
    compiler_fence(SeqCst);
}

#[inline(always)]
pub(crate) fn is_requested() -> bool {
    current::with(|own| own.scheduling.binding.has(Mark::Cancelled)) == Some(true)
}

/// If the caller's cancellation is asynchronous this unwinds.
#[inline(always)]
fn accept() -> bool {
    PLACE.get() == Place::InRoutine && is_requested() && {
        cancellation::cancel_caller();
        true
    }
}

/// Says whether glibc is to have the signal too.
pub(crate) fn on_signal() -> bool {
    if is_in_call() {
        current::task().iter().for_each(nudge);
    }
    accept()
}

#[inline(always)]
pub(crate) fn enter_routine() {
    move_to(Place::InRoutine);
    accept();
}

pub(crate) fn end_routine() {
    move_to(Place::Outside);
}

/// Runs the runtime's part of a call from C, which finds `errno` as it left it. A panic aborts the
/// process. A cancellation may unwind from here afterwards, so no frame of the call has anything to drop.
#[inline(always)]
pub(crate) fn in_call<R>(call: impl FnOnce() -> R) -> R {
    let is_outermost = PLACE.get() == Place::InRoutine;
    if is_outermost {
        move_to(Place::InCall);
    }
    let result =
        if is_outermost && is_requested() { held_back(call) } else { errno::keeping(call) };
    if is_outermost {
        let is_cut_short = PLACE.get() == Place::CutShort;
        enter_routine();
        if is_cut_short {
            // SAFETY: only the wait of a cancellation point is cut short.
            unsafe { cancellation::act() }
        }
    }
    result
}

#[cold]
#[inline(never)]
fn held_back<R>(call: impl FnOnce() -> R) -> R {
    cancellation::disabling(|could_act| {
        IS_HELD_BACK.set(could_act);
        let result = errno::keeping(call);
        IS_HELD_BACK.set(false);
        result
    })
}

/// Unwinds the caller if it has been cancelled, and allows that.
///
/// # Safety
/// The program is at a cancellation point, and no frame since its call has anything to drop.
#[inline(always)]
pub(crate) unsafe fn test() {
    if accept() || is_pending_in_glibc() {
        // SAFETY: the caller's promise.
        unsafe { cancellation::act() }
    }
}

/// Runs a call that waits, and is no cancellation point.
pub(crate) fn ignoring<R>(call: impl FnOnce() -> R) -> R {
    if PLACE.get() == Place::InRoutine { cancellation::disabling(|_| call()) } else { call() }
}

#[inline(always)]
fn is_in_call() -> bool {
    PLACE.get() == Place::InCall
}

/// False if no cancellation can end the caller's wait. An OS thread's can only be a join.
#[inline(always)]
pub(crate) fn may_end_wait(on_signal: OnSignal) -> bool {
    is_in_call() || on_signal == OnSignal::EndIfCancelled
}

/// Whether the caller is to give up the wait of a cancellation point.
pub(crate) fn ends_wait() -> bool {
    let is_cancelled = is_in_call() && is_requested() || is_pending_in_glibc();
    is_cancelled && (IS_HELD_BACK.get() || cancellation::disabling(|could_act| could_act))
}

/// The caller's wait has ended early, and not by its waker.
pub(crate) fn note_given_up() {
    if is_in_call() && ends_wait() {
        move_to(Place::CutShort);
    }
}

/// For an OS thread, which glibc cancels by itself.
fn is_pending_in_glibc() -> bool {
    PLACE.get() == Place::Outside && cancellation::is_pending()
}
