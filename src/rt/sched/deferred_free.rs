//! Puts off the freeing of threads that end while a census follows bare pointers to them.
//!
//! | `is_granted` | A carrier that retires a thread | The census |
//! |---|---|---|
//! | `false` | drops the thread's own reference | reads no pointer |
//! | `true` | moves that reference to `spared` | may take a reference through any pointer it finds |
//!
//! A carrier clears its pointers and then reads the flag. The census sets the flag and then reads
//! the pointers. Each side needs a full fence in between, and the census pays for both.

use std::mem;

use crate::rt::task::lock::Lock;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicBool, const_fn};
use crate::sys::membarrier;

pub(crate) struct DeferredFree<T> {
    is_granted: AtomicBool,
    /// How many grants are in force, and the threads that have ended meanwhile.
    spared: Lock<(usize, Vec<T>)>,
}

impl<T> DeferredFree<T> {
    const_fn! {
        pub(crate) fn new() -> DeferredFree<T> {
            DeferredFree { is_granted: AtomicBool::new(false), spared: Lock::new((0, Vec::new())) }
        }
    }

    /// Keeps `thread`, to which the caller has cleared every pointer, or else calls `free`.
    #[inline]
    pub(crate) fn retire(&self, thread: T, free: impl FnOnce(T)) {
        membarrier::light();
        if self.is_granted.load(Acquire) { self.spare(thread, free) } else { free(thread) }
    }

    #[cold]
    #[inline(never)]
    fn spare(&self, thread: T, free: impl FnOnce(T)) {
        let mut spared = self.spared.lock();
        if spared.0 > 0 {
            return spared.1.push(thread);
        }
        drop(spared);
        free(thread);
    }

    pub(crate) fn grant(&self) {
        let mut spared = self.spared.lock();
        spared.0 += 1;
        self.is_granted.store(true, Relaxed);
        drop(spared);
        membarrier::heavy();
    }

    /// Ends one grant, and returns the threads that may now be freed.
    pub(crate) fn revoke(&self) -> Vec<T> {
        let mut spared = self.spared.lock();
        spared.0 -= 1;
        if spared.0 > 0 {
            return Vec::new();
        }
        self.is_granted.store(false, Release);
        mem::take(&mut spared.1)
    }
}
