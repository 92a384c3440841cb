//! Tells a child process from its parent, however it was made.
//!
//! `_Fork` and `clone` run no fork handlers. But the kernel gives every child zeros for the memory
//! that is marked `MADV_WIPEONFORK`. A handler does the same where that advice is ignored.

use std::ops::Deref;
#[cfg(linux_kernel)]
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Fills whole pages, of any size that the target has.
#[cfg_attr(all(linux_kernel, target_arch = "x86_64"), repr(C, align(4096)))]
#[cfg_attr(all(linux_kernel, not(target_arch = "x86_64")), repr(C, align(65536)))]
pub(crate) struct Wiped<T>(T);

impl<T> Wiped<T> {
    /// # Safety
    /// `value` is all zeros. No thread that forks relies on it keeping any other value.
    pub(crate) const unsafe fn new(value: T) -> Self {
        Self(value)
    }

    /// From now on, each child finds the value as it was at first.
    #[cfg(linux_kernel)]
    pub(crate) fn wipe_in_children(&'static self) {
        let start = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the pages hold nothing else, and `new` has the promise that zeros will do.
        unsafe { libc::madvise(start, size_of::<Self>(), libc::MADV_WIPEONFORK) };
    }
}

impl<T> Deref for Wiped<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

// SAFETY: false is zero, and the readers expect the change.
#[cfg(linux_kernel)]
static HAS_CARRIERS: Wiped<AtomicBool> = unsafe { Wiped::new(AtomicBool::new(false)) };
#[cfg(virtual_threads)]
static LINE_HAS_CARRIERS: AtomicBool = AtomicBool::new(false);

/// Makes this the one process that can run virtual threads. A child that is forked before this call
/// can make it for itself.
#[cfg(virtual_threads)]
pub(crate) fn claim() {
    HAS_CARRIERS.wipe_in_children();
    HAS_CARRIERS.store(true, Relaxed);
    LINE_HAS_CARRIERS.store(true, std::sync::atomic::Ordering::Release);
}

/// Whether this very process has called [`claim`].
#[cfg(virtual_threads)]
#[inline(always)]
pub(crate) fn has_claimed() -> bool {
    HAS_CARRIERS.load(Relaxed)
}

/// Whether an ancestor of this process has called [`claim`].
#[cfg(virtual_threads)]
#[inline]
pub(crate) fn is_child() -> bool {
    LINE_HAS_CARRIERS.load(std::sync::atomic::Ordering::Acquire) && !HAS_CARRIERS.load(Relaxed)
}

/// For the fork handler.
#[cfg(linux_kernel)]
pub(crate) fn note_fork() {
    HAS_CARRIERS.store(false, Relaxed);
}
