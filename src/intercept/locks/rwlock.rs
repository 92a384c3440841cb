//! Reader-writer locks that are private to the process.
//!
//! glibc hands a lock straight to its own waiters, which could keep it from the lines for ever. So
//! while any thread waits in a line, OS threads wait there too. And since glibc cannot see a writer
//! that waits in a line, a lock that prefers writers has them counted in a spare word.

use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use libc::pthread_rwlock_t;

use super::layout::{self, RwLockFields};
use super::line::{Kind, Limit, Line};
use super::original;
use crate::intercept::{can_unmount, in_call};
use crate::rt;
use crate::rt::wait::moment::Moment;
use crate::sync::raw::spin::spin_for_lock;

/// `PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP`, the only preference for writers that glibc obeys.
const PREFERS_WRITERS: u32 = 2;

/// A lock that its caller is using, and that glibc's functions may therefore be given.
#[derive(Clone, Copy)]
pub(super) struct RwLock(*mut pthread_rwlock_t);

impl RwLock {
    /// # Safety
    /// The lock is initialised, and lives until it is unlocked or the result was last used.
    #[inline]
    pub(super) unsafe fn new(lock: *mut pthread_rwlock_t) -> RwLock {
        RwLock(lock)
    }

    #[inline]
    fn fields(&self) -> &RwLockFields {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.0.cast() }
    }

    #[inline]
    fn line(self, kind: Kind) -> Line {
        Line::of(self.0, kind)
    }

    /// How many writers readers must let go first. A forked child has the count without the threads.
    #[inline]
    fn waiting_writers(&self) -> Option<&AtomicU32> {
        let fields = self.fields();
        let counts = fields.preference.load(Relaxed) == PREFERS_WRITERS;
        (counts && rt::io::reactor::reactor().is_some()).then_some(&fields.spare[0])
    }

    /// `kind` is `Readers` or `Writers`, here and below.
    #[inline]
    pub(super) fn try_lock(self, kind: Kind) -> c_int {
        let must_wait = || self.waiting_writers().is_some_and(|count| count.load(SeqCst) != 0);
        match kind {
            // SAFETY: the promise made to `new`.
            Kind::Writers => unsafe { original::pthread_rwlock_trywrlock(self.0) },
            _ if must_wait() => libc::EBUSY,
            // SAFETY: as above.
            _ => unsafe { original::pthread_rwlock_tryrdlock(self.0) },
        }
    }

    /// # Safety
    /// As for [`Limit::end`].
    #[inline]
    pub(super) unsafe fn lock(
        self,
        kind: Kind,
        limit: Limit,
        in_glibc: impl FnOnce() -> c_int,
    ) -> c_int {
        let joins_others = || {
            self.line(kind).events().is_watched()
                && !rt::is_pinned()
                && rt::io::reactor::reactor().is_some()
        };
        if (can_unmount() || joins_others())
            && self.fields().shared.load(Relaxed) == 0
            && layout::learnt().is_some()
            // SAFETY: the caller's promise.
            && let Some(end) = unsafe { limit.end() }
        {
            return match self.try_lock(kind) {
                libc::EBUSY => in_call(|| self.wait(kind, end)),
                result => result,
            };
        }
        let result = in_glibc();
        // A thread that has given up may have been keeping others out.
        if result == libc::ETIMEDOUT {
            self.serve_lines();
        }
        result
    }

    #[cold]
    fn wait(self, kind: Kind, end: Option<Moment>) -> c_int {
        if self.fields().writer.load(Relaxed) == layout::own_id() {
            return libc::EDEADLK;
        }
        if spin_for_lock(|| (self.try_lock(kind) == 0).then_some(true)) {
            return 0;
        }
        let count = self.waiting_writers().filter(|_| kind == Kind::Writers);
        count.inspect(|count| _ = count.fetch_add(1, SeqCst));
        let result = self.line(kind).acquire(end, || self.try_lock(kind), || true);
        count.inspect(|count| _ = count.fetch_sub(1, SeqCst));
        match (kind, result) {
            // A release wakes only one, since a writer may get there first.
            (Kind::Readers, 0) => self.line(kind).wake(usize::MAX),
            (Kind::Writers, libc::ETIMEDOUT) => self.serve_lines(),
            _ => {}
        }
        result
    }

    #[inline]
    pub(super) fn unlock(self) -> c_int {
        // SAFETY: the promise made to `new`.
        let result = unsafe { original::pthread_rwlock_unlock(self.0) };
        self.serve_lines();
        result
    }

    #[inline]
    fn serve_lines(self) {
        if self.line(Kind::Writers).announce() {
            self.line(Kind::Readers).serve(|_| self.try_lock(Kind::Readers) == 0);
            self.line(Kind::Writers).serve(|id| {
                self.try_lock(Kind::Writers) == 0 && {
                    self.fields().writer.store(id, Relaxed);
                    true
                }
            });
        }
    }
}
