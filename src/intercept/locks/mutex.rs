//! Mutexes that are private to the process, and neither robust nor tied to priorities.
//!
//! glibc unlocks a mutex by itself when an OS thread waits on a condition variable, and that serves
//! no line. So a holder says in the mutex whether its unlock will come through here.
//!
//! | `spare` | The mutex | A virtual thread that finds it locked |
//! |---|---|---|
//! | `VOUCHED`, with the holder's mark once it knows that it holds it | was locked through this file, and will be unlocked through it | waits in the line |
//! | 0 | is free or changing hands, or was locked by glibc directly | pauses, and looks again |

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use libc::pthread_mutex_t;

use super::layout::{self, MutexFields};
use super::line::{Kind, Limit, Line};
use super::original;
use crate::intercept::{allocator, can_unmount, in_call};
use crate::rt::own_mark;
use crate::rt::thread::registry;
use crate::sync::raw::spin::spin_for_lock;

const VOUCHED: u32 = 1;

/// The bits of a mutex's kind that give its type.
const TYPE: c_int = 3;
/// Robust, priority-inheritance, priority-ceiling and process-shared. A destroyed mutex has all.
const LEFT_TO_GLIBC: c_int = 16 | 32 | 64 | 128;

/// A mutex that its caller is using, and that glibc's functions may therefore be given.
#[derive(Clone, Copy)]
pub(super) struct Mutex(*mut pthread_mutex_t);

impl Mutex {
    /// # Safety
    /// The mutex is initialised, and lives until it is unlocked or the result was last used.
    #[inline]
    pub(super) unsafe fn new(mutex: *mut pthread_mutex_t) -> Mutex {
        Mutex(mutex)
    }

    #[inline]
    fn fields(&self) -> &MutexFields {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.0.cast() }
    }

    #[inline]
    fn has_line(self) -> bool {
        self.fields().kind.load(Relaxed) & LEFT_TO_GLIBC == 0
    }

    #[inline]
    fn type_(self) -> c_int {
        self.fields().kind.load(Relaxed) & TYPE
    }

    #[inline]
    fn line(self) -> Line {
        Line::of(self.0, Kind::Mutex)
    }

    #[inline]
    fn attempt(self) -> c_int {
        // SAFETY: the promise made to `new`.
        unsafe { original::pthread_mutex_trylock(self.0) }
    }

    /// Passes on the result of a call that may have locked the mutex.
    #[inline]
    fn vouch_if(self, result: c_int) -> c_int {
        if result == 0 {
            self.vouch();
        }
        result
    }

    /// Only the holder may call this.
    #[inline]
    pub(super) fn vouch(self) {
        if self.has_line() {
            self.fields().spare.store(own_mark().with_flags(VOUCHED), Relaxed);
        }
    }

    #[inline]
    pub(super) fn try_lock(self) -> c_int {
        self.vouch_if(self.attempt())
    }

    /// # Safety
    /// As for [`Limit::end`].
    #[inline]
    pub(super) unsafe fn lock(self, limit: Limit, in_glibc: impl FnOnce() -> c_int) -> c_int {
        if !self.has_line() {
            return in_glibc();
        }
        self.vouch_if(match self.attempt() {
            // SAFETY: the caller's promise.
            libc::EBUSY => unsafe { self.lock_contended(limit, in_glibc) },
            result => result,
        })
    }

    #[cold]
    #[inline(never)]
    unsafe fn lock_contended(self, limit: Limit, in_glibc: impl FnOnce() -> c_int) -> c_int {
        let may_unmount = can_unmount() && !self.may_be_an_allocators();
        // SAFETY: the caller's promise.
        if let Some(result) = may_unmount.then(|| unsafe { self.wait(limit) }).flatten() {
            return result;
        }
        // SAFETY: the caller's promise.
        match unsafe { limit.end() }.filter(|_| !self.refuses_relock()) {
            Some(end) => registry::while_std_waits(self.line().terms(end), in_glibc),
            None => in_glibc(),
        }
    }

    fn refuses_relock(self) -> bool {
        self.type_() == libc::PTHREAD_MUTEX_ERRORCHECK
            && self.fields().owner.load(Relaxed) == layout::own_id()
    }

    /// Locks the mutex after a wait on a condition variable, which no allocator makes in mid-call.
    #[inline]
    pub(super) fn lock_again(self) -> c_int {
        let result = self.has_line().then(|| match self.attempt() {
            // SAFETY: the limit has no time.
            libc::EBUSY => unsafe { self.wait(Limit::Never) },
            result => Some(result),
        });
        // SAFETY: the promise made to `new`.
        self.vouch_if(
            result.flatten().unwrap_or_else(|| unsafe { original::pthread_mutex_lock(self.0) }),
        )
    }

    /// A thread must not unmount inside an allocator, and nothing shows whose mutex this is.
    fn may_be_an_allocators(self) -> bool {
        allocator::is_replaced()
            && !matches!(
                self.type_(),
                libc::PTHREAD_MUTEX_RECURSIVE | libc::PTHREAD_MUTEX_ERRORCHECK
            )
    }

    #[cold]
    unsafe fn wait(self, limit: Limit) -> Option<c_int> {
        layout::learnt()?;
        // SAFETY: the caller's promise.
        let end = unsafe { limit.end() }?;
        let MutexFields { lock, spare, .. } = self.fields();
        if self.refuses_relock() {
            return Some(libc::EDEADLK);
        }
        let take = || (lock.load(Relaxed) == 0 && self.attempt() == 0).then_some(true);
        if spin_for_lock(take) {
            return Some(0);
        }
        // Most holders that have not vouched are a few instructions from doing so, or from unlocking.
        let is_vouched = || spare.load(Relaxed) & VOUCHED != 0;
        let attempt = || {
            let has_settled = || is_vouched() || lock.load(Relaxed) == 0;
            let _ = has_settled() || spin_for_lock(|| has_settled().then_some(true));
            self.attempt()
        };
        Some(in_call(|| self.line().acquire(end, attempt, is_vouched)))
    }

    #[inline]
    pub(super) fn unlock(self) -> c_int {
        let stays_locked = || {
            self.type_() == libc::PTHREAD_MUTEX_RECURSIVE && self.fields().depth.load(Relaxed) > 1
        };
        let is_release = self.has_line() && !stays_locked();
        if is_release {
            self.fields().spare.store(0, Relaxed);
        }
        // SAFETY: the promise made to `new`.
        let result = unsafe { original::pthread_mutex_unlock(self.0) };
        if is_release && self.line().announce() {
            self.line().serve(|id| self.take_for(id));
        }
        result
    }

    fn take_for(self, id: c_int) -> bool {
        self.attempt() == 0 && {
            self.fields().spare.store(VOUCHED, Relaxed);
            self.fields().owner.store(id, Relaxed);
            true
        }
    }

    /// Called by the holder before glibc unlocks the mutex by itself.
    pub(super) fn leave_to_glibc(self) {
        if self.has_line() {
            self.fields().spare.store(0, Relaxed);
            fence(SeqCst);
            if self.line().announce() {
                self.line().wake(1);
            }
        }
    }
}
