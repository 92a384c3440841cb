//! [`RwLock`]: data and poisoning around a [`RawRwLock`].

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::{LockResult, TryLockError, TryLockResult};

use super::poison::{NotSend, Poison, Tenure, format_as_target, unlocked_access};
use super::raw::rwlock::RawRwLock;

/// A lock for many readers or one writer. Mirrors [`std::sync::RwLock`].
///
/// As with std's on Linux, new readers queue behind a waiting writer, so a thread that reads
/// twice over can deadlock. Only a writer's panic poisons the lock.
///
/// ```
/// use vstd::sync::RwLock;
///
/// let routes = RwLock::new(vec!["/"]);
/// routes.write().unwrap().push("/health");
/// let (first, second) = (routes.read().unwrap(), routes.read().unwrap());
/// assert_eq!(first.len() + second.len(), 4);
/// ```
pub struct RwLock<T: ?Sized> {
    raw: RawRwLock,
    poison: AtomicBool,
    data: UnsafeCell<T>,
}

// SAFETY: readers share the data, and a writer has it to itself, as if it had been sent.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}
impl<T: ?Sized> UnwindSafe for RwLock<T> {}
impl<T: ?Sized> RefUnwindSafe for RwLock<T> {}

/// Shared access to the data of a [`RwLock`], until it is dropped.
#[must_use = "the lock is released as soon as the guard is dropped"]
#[clippy::has_significant_drop]
pub struct RwLockReadGuard<'a, T: ?Sized + 'a> {
    /// Covariant like `&T`, but a reference would claim to be valid beyond the unlock in `drop`.
    data: NonNull<T>,
    raw: &'a RawRwLock,
}

// SAFETY: the guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for RwLockReadGuard<'_, T> {}

/// Exclusive access to the data of a [`RwLock`], until it is dropped.
#[must_use = "the lock is released as soon as the guard is dropped"]
#[clippy::has_significant_drop]
pub struct RwLockWriteGuard<'a, T: ?Sized + 'a> {
    lock: &'a RwLock<T>,
    tenure: Tenure,
    _not_send: NotSend,
}

// SAFETY: a shared guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for RwLockWriteGuard<'_, T> {}

impl<T> RwLock<T> {
    /// Creates an unlocked lock that holds `t`.
    #[inline]
    pub const fn new(t: T) -> RwLock<T> {
        RwLock { raw: RawRwLock::new(), poison: AtomicBool::new(false), data: UnsafeCell::new(t) }
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits for shared access.
    ///
    /// # Errors
    ///
    /// If the lock is poisoned, the guard comes inside the error.
    #[inline]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        self.raw.read();
        // SAFETY: just locked for reading.
        self.poison.check(unsafe { self.read_guard() })
    }

    /// Like [`read`](Self::read), but fails with [`TryLockError::WouldBlock`] instead of waiting.
    #[inline]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        if !self.raw.try_read() {
            return Err(TryLockError::WouldBlock);
        }
        // SAFETY: just locked for reading.
        Ok(self.poison.check(unsafe { self.read_guard() })?)
    }

    /// Waits for exclusive access.
    ///
    /// # Errors
    ///
    /// If the lock is poisoned, the guard comes inside the error.
    #[inline]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        self.raw.write();
        // SAFETY: just locked for writing.
        self.poison.check(unsafe { self.write_guard() })
    }

    /// Like [`write`](Self::write), but fails with [`TryLockError::WouldBlock`] instead of waiting.
    #[inline]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        if !self.raw.try_write() {
            return Err(TryLockError::WouldBlock);
        }
        // SAFETY: just locked for writing.
        Ok(self.poison.check(unsafe { self.write_guard() })?)
    }

    /// # Safety
    ///
    /// The caller has locked `raw` for reading, and leaves unlocking to the guard.
    #[inline]
    unsafe fn read_guard(&self) -> RwLockReadGuard<'_, T> {
        // SAFETY: a field's address is not null.
        let data = unsafe { NonNull::new_unchecked(self.data.get()) };
        RwLockReadGuard { data, raw: &self.raw }
    }

    /// # Safety
    ///
    /// The caller has locked `raw` for writing, and leaves unlocking to the guard.
    #[inline]
    unsafe fn write_guard(&self) -> RwLockWriteGuard<'_, T> {
        RwLockWriteGuard { lock: self, tenure: Tenure::begin(), _not_send: PhantomData }
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Turns exclusive access into shared access, with no writer in between. Readers that were
    /// waiting join at once.
    pub fn downgrade(s: Self) -> RwLockReadGuard<'a, T> {
        let lock = ManuallyDrop::new(s).lock;
        lock.raw.downgrade();
        // SAFETY: now locked for reading, and the write guard is never dropped.
        unsafe { lock.read_guard() }
    }
}

unlocked_access!(RwLock, poison);

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = f.debug_struct("RwLock");
        self.poison.describe_lock(text, self.try_read(), &format_args!("<locked>"))
    }
}

impl<T: ?Sized> Deref for RwLockReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard keeps writers out.
        unsafe { self.data.as_ref() }
    }
}

impl<T: ?Sized> Drop for RwLockReadGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.raw.unlock_read();
    }
}

impl<T: ?Sized> Deref for RwLockWriteGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard keeps everyone else out.
        unsafe { &*self.lock.data.get() }
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.tenure.written = true;
        // SAFETY: the guard keeps everyone else out, and is borrowed exclusively.
        unsafe { &mut *self.lock.data.get() }
    }
}

impl<T: ?Sized> Drop for RwLockWriteGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.poison.end(&self.tenure);
        self.lock.raw.unlock_write();
    }
}

format_as_target!(RwLockReadGuard);
format_as_target!(RwLockWriteGuard);
