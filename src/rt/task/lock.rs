//! The lock for the runtime's own short critical sections.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::mount;
use super::pin::Pin;

/// Its holder cannot unmount, so a waiter may simply sleep in the kernel. It does not poison.
#[derive(Default)]
pub(crate) struct Lock<T>(Mutex<T>);

pub(crate) struct LockGuard<'a, T> {
    // Released first: the unlock too must happen pinned.
    inner: MutexGuard<'a, T>,
    _pin: Pin,
}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Lock<T> {
        Lock(Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> LockGuard<'_, T> {
        self.lock_after(|| {})
    }

    /// Calls `if_busy` before it waits.
    #[inline]
    pub(crate) fn lock_after(&self, if_busy: impl FnOnce()) -> LockGuard<'_, T> {
        #[cfg(virtual_threads)]
        super::cost::Cost::Lock.note();
        let _pin = Pin::new();
        let inner = self.0.try_lock().ok().unwrap_or_else(|| {
            if_busy();
            self.wait()
        });
        LockGuard { inner, _pin }
    }

    #[cfg(virtual_threads)]
    pub(crate) fn try_lock(&self) -> Option<LockGuard<'_, T>> {
        let _pin = Pin::new();
        match self.0.try_lock() {
            Ok(inner) => Some(LockGuard { inner, _pin }),
            Err(std::sync::TryLockError::WouldBlock) => None,
            Err(std::sync::TryLockError::Poisoned(it)) => {
                Some(LockGuard { inner: it.into_inner(), _pin })
            }
        }
    }

    #[cold]
    fn wait(&self) -> MutexGuard<'_, T> {
        mount::wait_in_runtime(|| self.0.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Deref for LockGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for LockGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
