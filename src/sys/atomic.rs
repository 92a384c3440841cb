//! The atomics that protocols are built from. The `models` package puts loom's in their place.

#![allow(unused_imports, reason = "which are used depends on the platform")]

pub(crate) use std::hint::spin_loop;
pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};

/// How often to try a spin lock before concluding that its holder is not running.
#[cfg(virtual_threads)]
const SPINS_BEFORE_SLEEP: u32 = 200;

/// Gets out of the way of a thread that has lost its core, whatever its priority.
#[cfg(virtual_threads)]
#[inline(never)]
pub(crate) fn let_others_run() {
    super::futex::sleep(std::time::Duration::from_micros(1));
}

/// Spins until `is_done`, or until its thread is likely to have lost its core. Says which.
#[cfg(virtual_threads)]
pub(crate) fn spin_until(mut is_done: impl FnMut() -> bool) -> bool {
    (0..SPINS_BEFORE_SLEEP).any(|_| {
        is_done() || {
            spin_loop();
            false
        }
    })
}

/// A cell whose accesses loom can check.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    #[inline]
    pub(crate) const fn new(value: T) -> UnsafeCell<T> {
        UnsafeCell(std::cell::UnsafeCell::new(value))
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// Declares a function that is `const`, except under loom, whose atomics cannot be.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility const fn $($rest)*
    };
}
pub(crate) use const_fn;
