//! A lock for sections of a few instructions that neither block nor allocate. It costs one atomic
//! exchange where a sleeping lock costs two, and touches no thread-local.
//!
//! | `locked` | Meaning | Next |
//! |---|---|---|
//! | `false` | Free | `true`, by the exchange of whoever acquires it |
//! | `true` | A guard exists | `false`, by that guard's drop |

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};

use crate::runtime::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::runtime::atomic::{AtomicBool, SPINS_BEFORE_SLEEP, let_others_run, spin_loop};

pub(super) struct SpinLock<T> {
    locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only the one guard reaches the value.
unsafe impl<T: Send> Sync for SpinLock<T> {}

pub(super) struct SpinGuard<'a, T>(&'a SpinLock<T>);

impl<T> SpinLock<T> {
    pub(super) fn new(value: T) -> SpinLock<T> {
        SpinLock { locked: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    /// Gives up after a short spin: the holder is then off its core, or is the very code that the
    /// calling signal handler interrupted.
    #[inline]
    pub(super) fn try_lock(&self) -> Option<SpinGuard<'_, T>> {
        (self.acquire() || self.spin()).then(|| SpinGuard(self))
    }

    #[inline]
    pub(super) fn lock(&self) -> SpinGuard<'_, T> {
        if !self.acquire() {
            self.wait();
        }
        SpinGuard(self)
    }

    #[inline]
    fn acquire(&self) -> bool {
        self.locked.compare_exchange(false, true, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn spin(&self) -> bool {
        (0..SPINS_BEFORE_SLEEP).any(|_| {
            spin_loop();
            !self.locked.load(Relaxed) && self.acquire()
        })
    }

    #[cold]
    fn wait(&self) {
        while !self.spin() {
            let_others_run();
        }
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.locked.store(false, Release);
    }
}
