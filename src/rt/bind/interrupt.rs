//! Ends a call with `EINTR`, where the kernel cannot since it is not doing the waiting.
//!
//! That is so for the call in which a thread was parked when it was bound to take a signal.

use std::cell::Cell;
use std::ffi::c_int;
use std::{mem, ptr};

use super::pthread_cancel;
use crate::rt::resume::nudge;
use crate::rt::task::binding::Stage;
use crate::rt::task::current;
use crate::rt::wake::terms::OnSignal;

thread_local! {
    /// A bit for each signal whose handler has run on this thread since its latest call began.
    static HANDLED: Cell<u64> = const { Cell::new(0) };
    static POSTPONED: Cell<Postponed> = const { Cell::new(Postponed::Nothing) };
}

/// A handler that has yet to run, once the caller's call has ended.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(intercept), allow(dead_code))]
pub(crate) enum Postponed {
    Nothing,
    Handler,
    /// The kernel would have gone on with the call after it.
    HandlerAndRest,
}

#[cfg(intercept)]
pub(crate) fn replace_postponed(new: Postponed) -> Postponed {
    POSTPONED.replace(new)
}

/// Called before a handler runs.
pub(crate) fn note_handler(signal: c_int) {
    HANDLED.update(|handled| handled | 1 << (signal - 1));
    let is_leaving = current::with(|own| own.scheduling.binding.stage() != Stage::Free);
    if let Some(own) = is_leaving.filter(|&it| it).and_then(|_| current::task()) {
        nudge(&own);
    }
}

#[inline(always)]
pub(crate) fn begin_call() {
    HANDLED.set(0);
}

/// Whether a signal may end a wait that the caller begins on an OS thread, though that was not bound just now.
#[inline]
pub(crate) fn may_end(on_signal: OnSignal) -> bool {
    on_signal != OnSignal::KeepWaiting
        && (pthread_cancel::may_end_wait(on_signal) || POSTPONED.get() != Postponed::Nothing)
}

/// Whether a signal has come that ends the caller's wait.
#[cold]
pub(crate) fn ends_wait(on_signal: OnSignal) -> bool {
    on_signal != OnSignal::KeepWaiting
        && (POSTPONED.get() != Postponed::Nothing
            || pthread_cancel::ends_wait()
            || ends_call(on_signal))
}

/// The caller's wait has ended for that reason, and not by its waker.
#[cold]
pub(crate) fn note_given_up(on_signal: OnSignal) {
    pthread_cancel::note_given_up();
    if POSTPONED.get() == Postponed::Handler && !ends_call(on_signal) {
        POSTPONED.set(Postponed::HandlerAndRest);
    }
}

fn ends_call(on_signal: OnSignal) -> bool {
    let was_handled = |signal: &c_int| HANDLED.get() & 1 << (signal - 1) != 0;
    match on_signal {
        OnSignal::KeepWaiting | OnSignal::EndIfCancelled => false,
        OnSignal::End => HANDLED.get() != 0,
        OnSignal::EndUnlessRestarted => (1..=64).filter(was_handled).any(|it| !restarts_calls(it)),
    }
}

fn restarts_calls(signal: c_int) -> bool {
    // SAFETY: the structure is plain data, and nothing is changed.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_flags & libc::SA_RESTART != 0
    }
}
