//! [`Semaphore`]: a limit on how many threads do something at once.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use crate::rt::wait::semaphore::{self, RawSemaphore};
use crate::rt::{Wake, cancel, checkpoint, deadline_after};

/// A stock of permits, handed out first come, first served.
///
/// With a thread for every task there is no pool to limit the load on a scarce resource, and this
/// takes its place. Nobody overtakes: a request for many permits holds back later requests for
/// few, and the `try_` methods fail while any thread waits. A request for more permits than exist
/// waits for [`add_permits`](Self::add_permits). A panic poisons nothing, and returns its permits.
///
/// # Cancellation
///
/// A cancelled task that has to wait unwinds, holding none of the permits that it asked for.
///
/// ```
/// use vstd::sync::Semaphore;
/// use vstd::thread;
///
/// static CONNECTIONS: Semaphore = Semaphore::new(20);
///
/// thread::scope(|scope| {
///     for _ in 0..100 {
///         scope.spawn(|| {
///             let _permit = CONNECTIONS.acquire();
///             // At most 20 threads are here at once.
///         });
///     }
/// });
/// assert_eq!(CONNECTIONS.available_permits(), 20);
/// ```
pub struct Semaphore {
    raw: RawSemaphore,
    /// Free and held permits together. Bounding this keeps a release from overflowing.
    total: AtomicUsize,
}

/// Permits of a borrowed [`Semaphore`], which go back when this is dropped, on any thread.
#[must_use = "the permits go back as soon as the guard is dropped"]
#[clippy::has_significant_drop]
pub struct SemaphoreGuard<'a> {
    semaphore: &'a Semaphore,
    permits: usize,
    /// If so, there is likely to be a line still.
    has_waited: bool,
}

/// Like [`SemaphoreGuard`], but it keeps its semaphore alive, so it can move into a new thread.
#[must_use = "the permits go back as soon as the guard is dropped"]
#[clippy::has_significant_drop]
pub struct OwnedSemaphoreGuard {
    semaphore: Arc<Semaphore>,
    permits: usize,
    has_waited: bool,
}

const TOO_MANY: &str = "a semaphore cannot have more than Semaphore::MAX_PERMITS permits";

impl Semaphore {
    /// The most permits that a semaphore can have.
    pub const MAX_PERMITS: usize = semaphore::MAX_PERMITS;

    /// Creates a semaphore with `permits` free permits.
    ///
    /// # Panics
    ///
    /// If that is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[must_use]
    #[track_caller]
    pub const fn new(permits: usize) -> Semaphore {
        assert!(permits <= Self::MAX_PERMITS, "{}", TOO_MANY);
        Semaphore { raw: RawSemaphore::new(permits), total: AtomicUsize::new(permits) }
    }

    /// How many permits nobody holds at this moment.
    pub fn available_permits(&self) -> usize {
        self.raw.available()
    }

    /// Adds `permits` new permits. [`SemaphoreGuard::forget`] does the opposite.
    ///
    /// # Panics
    ///
    /// If that makes more than [`MAX_PERMITS`](Self::MAX_PERMITS), counting those that are held.
    #[track_caller]
    pub fn add_permits(&self, permits: usize) {
        let add = |total: usize| total.checked_add(permits).filter(|&n| n <= Self::MAX_PERMITS);
        assert!(self.total.try_update(Relaxed, Relaxed, add).is_ok(), "{TOO_MANY}");
        self.raw.release(permits);
    }

    /// Waits for a permit.
    #[inline]
    pub fn acquire(&self) -> SemaphoreGuard<'_> {
        self.acquire_many(1)
    }

    /// Takes a permit if that needs no waiting.
    #[inline]
    pub fn try_acquire(&self) -> Option<SemaphoreGuard<'_>> {
        self.try_acquire_many(1)
    }

    /// Waits up to `timeout` for a permit.
    #[inline]
    pub fn acquire_timeout(&self, timeout: Duration) -> Option<SemaphoreGuard<'_>> {
        self.acquire_many_timeout(1, timeout)
    }

    /// Waits for `permits` permits, and takes them all at once. Zero never waits.
    ///
    /// # Panics
    ///
    /// If that is more than [`MAX_PERMITS`](Self::MAX_PERMITS), which could never be served.
    #[inline]
    #[track_caller]
    pub fn acquire_many(&self, permits: usize) -> SemaphoreGuard<'_> {
        assert!(permits <= Self::MAX_PERMITS, "{}", TOO_MANY);
        self.acquire_until(permits, || None).expect("a wait without a deadline cannot time out")
    }

    /// Takes `permits` permits if that needs no waiting.
    #[inline]
    pub fn try_acquire_many(&self, permits: usize) -> Option<SemaphoreGuard<'_>> {
        checkpoint();
        self.raw.try_acquire(permits).then(|| SemaphoreGuard {
            semaphore: self,
            permits,
            has_waited: false,
        })
    }

    /// Waits up to `timeout` for `permits` permits.
    #[inline]
    pub fn acquire_many_timeout(
        &self,
        permits: usize,
        timeout: Duration,
    ) -> Option<SemaphoreGuard<'_>> {
        self.acquire_until(permits, || deadline_after(timeout))
    }

    /// Like [`acquire`](Self::acquire), with a guard that can move into a new thread.
    ///
    /// ```
    /// use vstd::sync::{Arc, Semaphore};
    /// use vstd::thread;
    ///
    /// let in_flight = Arc::new(Semaphore::new(4));
    /// for _ in 0..10 {
    ///     let permit = in_flight.acquire_owned();
    ///     thread::spawn(move || drop(permit));
    /// }
    /// let _all_done = in_flight.acquire_many(4);
    /// ```
    pub fn acquire_owned(self: &Arc<Self>) -> OwnedSemaphoreGuard {
        self.acquire_many_owned(1)
    }

    /// Like [`try_acquire`](Self::try_acquire), with an owned guard.
    pub fn try_acquire_owned(self: &Arc<Self>) -> Option<OwnedSemaphoreGuard> {
        self.try_acquire_many_owned(1)
    }

    /// Like [`acquire_timeout`](Self::acquire_timeout), with an owned guard.
    pub fn acquire_timeout_owned(
        self: &Arc<Self>,
        timeout: Duration,
    ) -> Option<OwnedSemaphoreGuard> {
        self.acquire_many_timeout_owned(1, timeout)
    }

    /// Like [`acquire_many`](Self::acquire_many), with an owned guard.
    #[track_caller]
    pub fn acquire_many_owned(self: &Arc<Self>, permits: usize) -> OwnedSemaphoreGuard {
        self.own(self.acquire_many(permits))
    }

    /// Like [`try_acquire_many`](Self::try_acquire_many), with an owned guard.
    pub fn try_acquire_many_owned(self: &Arc<Self>, permits: usize) -> Option<OwnedSemaphoreGuard> {
        self.try_acquire_many(permits).map(|guard| self.own(guard))
    }

    /// Like [`acquire_many_timeout`](Self::acquire_many_timeout), with an owned guard.
    pub fn acquire_many_timeout_owned(
        self: &Arc<Self>,
        permits: usize,
        timeout: Duration,
    ) -> Option<OwnedSemaphoreGuard> {
        self.acquire_many_timeout(permits, timeout).map(|guard| self.own(guard))
    }

    #[inline]
    fn acquire_until(
        &self,
        permits: usize,
        deadline: impl FnOnce() -> Option<Instant>,
    ) -> Option<SemaphoreGuard<'_>> {
        if let Some(guard) = self.try_acquire_many(permits) {
            return Some(guard);
        }
        match self.raw.acquire("semaphore", permits, deadline()) {
            Wake::Woken => Some(SemaphoreGuard { semaphore: self, permits, has_waited: true }),
            Wake::TimedOut => None,
            Wake::Cancelled | Wake::Interrupted => cancel::unwind(),
        }
    }

    fn own(self: &Arc<Self>, guard: SemaphoreGuard<'_>) -> OwnedSemaphoreGuard {
        let SemaphoreGuard { permits, has_waited, .. } = *mem::ManuallyDrop::new(guard);
        OwnedSemaphoreGuard { semaphore: Arc::clone(self), permits, has_waited }
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let available = self.available_permits();
        f.debug_struct("Semaphore").field("available_permits", &available).finish_non_exhaustive()
    }
}

macro_rules! guard_methods {
    ($guard:ty, $name:literal) => {
        impl $guard {
            /// How many permits this holds.
            pub fn permits(&self) -> usize {
                self.permits
            }

            /// Takes these permits out of circulation for good.
            pub fn forget(mut self) {
                self.semaphore.total.fetch_sub(mem::take(&mut self.permits), Relaxed);
            }
        }

        impl fmt::Debug for $guard {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut text = f.debug_struct($name);
                text.field("semaphore", &self.semaphore).field("permits", &self.permits).finish()
            }
        }

        impl Drop for $guard {
            #[inline]
            fn drop(&mut self) {
                let raw = &self.semaphore.raw;
                if self.has_waited { raw.pass_on(self.permits) } else { raw.release(self.permits) }
            }
        }
    };
}
guard_methods!(SemaphoreGuard<'_>, "SemaphoreGuard");
guard_methods!(OwnedSemaphoreGuard, "OwnedSemaphoreGuard");
