//! A lock for sections of a few instructions that neither block nor allocate. It touches no
//! thread-local, and costs one atomic exchange, or none for a *favourite* that uses it alone.
//!
//! | `favourite` | The favourite enters by | Anyone else enters by |
//! |---|---|---|
//! | null | | setting `locked` |
//! | a pass | setting the pass's `is_inside`, and finding that it is still the favourite | setting `locked`, clearing `favourite`, and waiting until `is_inside` is clear |
//!
//! Each side of the second row writes and then reads what the other writes, with half a barrier in
//! between, so at least one sees the other. `favourite` changes only under `locked`.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::Arc;

use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicBool, AtomicPtr, let_others_run, spin_until};
use crate::sys::membarrier;

#[repr(C)]
pub(crate) struct SpinLock<T> {
    favourite: AtomicPtr<Flag>,
    locked: AtomicBool,
    /// Whether the lock was taken without a pass since this was last asked.
    had_stranger: AtomicBool,
    value: UnsafeCell<T>,
    /// Keeps the latest favourite's flag alive. Guarded by `locked`.
    flag: UnsafeCell<Option<Arc<Flag>>>,
}

// SAFETY: only the one guard reaches the value and the flag's `Arc`.
unsafe impl<T: Send> Sync for SpinLock<T> {}

/// On a cache line of its own, since its owner writes it all the time.
#[repr(align(64))]
struct Flag {
    is_inside: AtomicBool,
}

/// One thread's means to be a lock's favourite. It is not `Sync`.
pub(crate) struct Pass(Arc<Flag>, PhantomData<Cell<()>>);

impl Pass {
    pub(crate) fn new() -> Pass {
        Pass(Arc::new(Flag { is_inside: AtomicBool::new(false) }), PhantomData)
    }
}

pub(crate) struct SpinGuard<'a, T> {
    lock: &'a SpinLock<T>,
    /// `locked`, or the favourite's `is_inside`.
    held: &'a AtomicBool,
}

impl<T> SpinLock<T> {
    pub(crate) fn new(value: T) -> SpinLock<T> {
        SpinLock {
            favourite: AtomicPtr::new(ptr::null_mut()),
            locked: AtomicBool::new(false),
            had_stranger: AtomicBool::new(false),
            value: UnsafeCell::new(value),
            flag: UnsafeCell::new(None),
        }
    }

    /// Locks without a pass. If there is a favourite, that costs microseconds and ends its favour.
    pub(crate) fn lock(&self) -> SpinGuard<'_, T> {
        let guard = self.wait();
        self.had_stranger.store(true, Relaxed);
        guard
    }

    #[inline(always)]
    pub(crate) fn lock_with<'a>(&'a self, pass: &'a Pass) -> SpinGuard<'a, T> {
        self.try_lock_with(pass).unwrap_or_else(|| self.wait())
    }

    /// Gives up after a short spin: the holder is then off its core, or is the very code that the
    /// calling signal handler interrupted.
    #[inline(always)]
    pub(crate) fn try_lock_with<'a>(&'a self, pass: &'a Pass) -> Option<SpinGuard<'a, T>> {
        let held = &pass.0.is_inside;
        if held.load(Relaxed) {
            return None;
        }
        held.store(true, Relaxed);
        membarrier::light();
        if ptr::eq(self.favourite.load(Acquire), Arc::as_ptr(&pass.0)) {
            return Some(SpinGuard { lock: self, held });
        }
        held.store(false, Release);
        (self.acquire() || self.spin()).then(|| self.enter())
    }

    /// Makes the holder of `pass` the favourite.
    pub(crate) fn favour(&self, pass: &Pass) {
        let flag = Arc::as_ptr(&pass.0).cast_mut();
        if self.favourite.load(Relaxed) != flag {
            let guard = self.wait();
            // SAFETY: the guard holds `locked`.
            let former = unsafe { &mut *self.flag.get() }.replace(pass.0.clone());
            self.favourite.store(flag, Release);
            // The former flag may be freed, which must wait until the lock is released.
            drop((guard, former));
        }
    }

    /// Whether [`lock`](Self::lock) was called since the last call of this.
    pub(crate) fn had_stranger(&self) -> bool {
        self.had_stranger.load(Relaxed) && self.had_stranger.swap(false, Relaxed)
    }

    #[inline(always)]
    fn acquire(&self) -> bool {
        self.locked.compare_exchange(false, true, Acquire, Relaxed).is_ok()
    }

    /// The caller has set `locked`.
    #[inline(always)]
    fn enter(&self) -> SpinGuard<'_, T> {
        if !self.favourite.load(Relaxed).is_null() {
            self.dismiss_favourite();
        }
        SpinGuard { lock: self, held: &self.locked }
    }

    #[cold]
    fn dismiss_favourite(&self) {
        self.favourite.store(ptr::null_mut(), Relaxed);
        membarrier::heavy();
        // SAFETY: the caller has set `locked`.
        if let Some(flag) = unsafe { &*self.flag.get() } {
            while !spin_until(|| !flag.is_inside.load(Acquire)) {
                let_others_run();
            }
        }
    }

    #[cold]
    fn spin(&self) -> bool {
        spin_until(|| !self.locked.load(Relaxed) && self.acquire())
    }

    #[inline(never)]
    fn wait(&self) -> SpinGuard<'_, T> {
        while !(self.acquire() || self.spin()) {
            let_others_run();
        }
        self.enter()
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.held.store(false, Release);
    }
}
