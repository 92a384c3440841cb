//! [`Mutex`]: data and poisoning around a [`RawMutex`].

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{LockResult, TryLockError, TryLockResult};

use super::poison::{NotSend, Poison, Tenure, format_as_target, judge, unlocked_access};
use super::raw::mutex::RawMutex;

/// A lock that gives one thread at a time access to a `T`. Mirrors [`std::sync::Mutex`].
///
/// A running thread may take the lock ahead of those that wait, which keeps it fast, but none is
/// passed over for much more than a millisecond once it is first in line.
///
/// ```
/// use vstd::sync::Mutex;
/// use vstd::thread;
///
/// static VISITS: Mutex<u32> = Mutex::new(0);
///
/// let visitors: Vec<_> = (0..10).map(|_| thread::spawn(|| *VISITS.lock().unwrap() += 1)).collect();
/// visitors.into_iter().for_each(|visitor| visitor.join().unwrap());
/// assert_eq!(*VISITS.lock().unwrap(), 10);
/// ```
pub struct Mutex<T: ?Sized> {
    raw: RawMutex,
    data: UnsafeCell<T>,
}

// SAFETY: the lock lends the data to one thread at a time, which amounts to sending it there.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}
impl<T: ?Sized> UnwindSafe for Mutex<T> {}
impl<T: ?Sized> RefUnwindSafe for Mutex<T> {}

/// Access to the data of a locked [`Mutex`]. Dropping it unlocks.
#[must_use = "the mutex is unlocked as soon as the guard is dropped"]
#[clippy::has_significant_drop]
pub struct MutexGuard<'a, T: ?Sized + 'a> {
    mutex: &'a Mutex<T>,
    tenure: Tenure,
    _not_send: NotSend,
}

// SAFETY: a shared guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for MutexGuard<'_, T> {}

impl<T> Mutex<T> {
    /// Creates an unlocked mutex that holds `t`.
    #[inline]
    pub const fn new(t: T) -> Mutex<T> {
        Mutex { raw: RawMutex::new(), data: UnsafeCell::new(t) }
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock. A thread that already holds it waits for ever.
    ///
    /// # Errors
    ///
    /// If the mutex is poisoned, the guard comes inside the error.
    #[inline]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let is_poisoned = self.raw.lock();
        // SAFETY: just locked.
        judge(is_poisoned, unsafe { self.guard() })
    }

    /// Takes the lock if it is free.
    ///
    /// # Errors
    ///
    /// [`TryLockError::WouldBlock`] if it is held, or the guard inside
    /// [`TryLockError::Poisoned`].
    #[inline]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let is_poisoned = self.raw.try_lock().ok_or(TryLockError::WouldBlock)?;
        // SAFETY: just locked.
        Ok(judge(is_poisoned, unsafe { self.guard() })?)
    }

    /// # Safety
    ///
    /// The caller has locked `raw`, and leaves unlocking to the guard.
    #[inline]
    unsafe fn guard(&self) -> MutexGuard<'_, T> {
        MutexGuard { mutex: self, tenure: Tenure::begin(), _not_send: PhantomData }
    }
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// Unlocks, runs `pause`, and locks again. If `pause` unwinds, the mutex stays unlocked and is
    /// not poisoned.
    pub(super) fn unlocked<R>(self, pause: impl FnOnce() -> R) -> LockResult<(Self, R)> {
        let mut guard = ManuallyDrop::new(self);
        let mutex = guard.mutex;
        mutex.raw.unlock();
        let outcome = pause();
        let is_poisoned = mutex.raw.lock();
        guard.tenure.written = false;
        judge(is_poisoned, (ManuallyDrop::into_inner(guard), outcome))
    }
}

unlocked_access!(Mutex, raw);

impl Poison for RawMutex {
    #[inline]
    fn flag(&self) -> bool {
        self.is_poisoned()
    }

    fn set_flag(&self, is_poisoned: bool) {
        self.set_poisoned(is_poisoned);
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.describe_lock(f.debug_struct("Mutex"), self.try_lock(), &"<locked>")
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.mutex.data.get() }
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.tenure.written = true;
        // SAFETY: the guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.mutex.data.get() }
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.mutex.raw.end(&self.tenure);
        self.mutex.raw.unlock();
    }
}

format_as_target!(MutexGuard);
