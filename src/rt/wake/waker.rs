//! The right to end one wait, and a flag that keeps one.

use std::mem::{self, ManuallyDrop};
use std::ptr::{self, NonNull};

use crate::rt::resume::resume;
use crate::rt::task::parker::Parker;
use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::sys::atomic::{AtomicPtr, const_fn};

/// Ends one wait, when it is dropped. Until then that wait cannot return,
/// unless it gets the waker back.
pub(crate) struct Waker(NonNull<Parker>);

// SAFETY: a parker is an atomic word, made to be fired from other threads.
unsafe impl Send for Waker {}
// SAFETY: a shared waker gives access to nothing but its address.
unsafe impl Sync for Waker {}

impl Waker {
    /// # Safety
    /// The parker must live until this waker has fired or been defused.
    #[inline]
    pub(crate) unsafe fn new(parker: NonNull<Parker>) -> Waker {
        Waker(parker)
    }

    /// Tells this waker from all others that are outstanding, so that a wait can find its own.
    #[inline]
    pub(crate) fn id(&self) -> usize {
        self.0.addr().get()
    }

    #[inline]
    pub(crate) fn defuse(self) {
        mem::forget(self);
    }

    #[inline]
    fn into_raw(self) -> *mut Parker {
        ManuallyDrop::new(self).0.as_ptr()
    }

    /// # Safety
    /// `raw` is null, or came from `into_raw` and is converted back only once.
    #[inline]
    unsafe fn from_raw(raw: *mut Parker) -> Option<Waker> {
        NonNull::new(raw).map(Waker)
    }
}

impl Drop for Waker {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this waker has not fired, so its parker is alive, and the verdict is its own.
        unsafe { resume(self.0, Parker::fire(self.0.as_ptr())) }
    }
}

/// A flag for which one thread at a time can wait.
///
/// | Value | Meaning | Next |
/// |---|---|---|
/// | null | Not set | a waker, by `publish`; `SET`, by `set` |
/// | a waker | Not set, and a thread waits | `SET`, by `set`, which fires it; null, by `withdraw` |
/// | `SET` | Set | null, by `reset` |
pub(crate) struct Event(AtomicPtr<Parker>);

const SET: *mut Parker = ptr::without_provenance_mut(1);

impl Event {
    const_fn! {
        pub(crate) fn new() -> Event {
            Event(AtomicPtr::new(ptr::null_mut()))
        }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Acquire) == SET
    }

    #[inline]
    pub(crate) fn set(&self) {
        let before = self.0.swap(SET, AcqRel);
        if before != SET {
            // SAFETY: anything but `SET` is null or a waker, which the swap made ours.
            drop(unsafe { Waker::from_raw(before) });
        }
    }

    /// Clears the flag, and says whether it was set.
    #[inline]
    pub(crate) fn reset(&self) -> bool {
        self.0.compare_exchange(SET, ptr::null_mut(), Acquire, Relaxed).is_ok()
    }

    /// Leaves `waker` for [`set`](Self::set). If the flag is set, or there is one already, it fires.
    #[inline]
    pub(crate) fn publish(&self, waker: Waker) {
        let raw = waker.into_raw();
        if self.0.compare_exchange(ptr::null_mut(), raw, AcqRel, Acquire).is_err() {
            // SAFETY: the waker was not stored, so it is still ours.
            drop(unsafe { Waker::from_raw(raw) });
        }
    }

    #[inline]
    pub(crate) fn withdraw(&self) -> Option<Waker> {
        let unless_set = |raw| (raw != SET).then_some(ptr::null_mut());
        let raw = self.0.try_update(Acquire, Acquire, unless_set).ok()?;
        // SAFETY: anything but `SET` is null or a waker, which the exchange made ours.
        unsafe { Waker::from_raw(raw) }
    }
}
