//! Takes the place of `pthread_cancel.rs` where no virtual thread has a start routine to cancel.

pub(crate) use crate::sys::errno::keeping as in_call;

#[inline(always)]
pub(crate) unsafe fn test() {}

#[cfg(intercept)]
#[inline(always)]
pub(crate) fn is_requested() -> bool {
    false
}

#[cfg(intercept)]
#[inline(always)]
pub(crate) fn ignoring<R>(call: impl FnOnce() -> R) -> R {
    call()
}

#[inline(always)]
pub(crate) fn may_end_wait(_: crate::rt::wake::terms::OnSignal) -> bool {
    false
}

#[inline(always)]
pub(crate) fn ends_wait() -> bool {
    false
}

#[inline(always)]
pub(crate) fn note_given_up() {}
