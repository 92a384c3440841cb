//! [`Condvar`]: waiting for the data behind a mutex to change.

use std::fmt;
use std::sync::{LockResult, PoisonError};
use std::time::{Duration, Instant};

use super::mutex::MutexGuard;
use super::raw::condvar::RawCondvar;
use crate::rt::wait_queue::Outcome;
use crate::rt::{cancel, checkpoint, deadline_after};

/// Lets threads wait until the data behind a mutex changes. Mirrors [`std::sync::Condvar`].
///
/// A wait can end without a notification, so check the condition in a loop, or use
/// [`wait_while`](Self::wait_while). Each wait fails if the mutex is poisoned when it is locked
/// again, with its result inside the error.
///
/// # Cancellation
///
/// A cancelled task unwinds out of a wait. The mutex stays unlocked and is not poisoned, and every
/// notification goes to some other waiter. Under `panic = "abort"` it wakes spuriously, once.
///
/// ```
/// use vstd::sync::{Condvar, Mutex};
/// use vstd::thread;
///
/// let (pending, changed) = (Mutex::new(3), Condvar::new());
/// thread::scope(|scope| {
///     for _ in 0..3 {
///         scope.spawn(|| {
///             *pending.lock().unwrap() -= 1;
///             changed.notify_one();
///         });
///     }
///     let left = changed.wait_while(pending.lock().unwrap(), |left| *left > 0).unwrap();
///     assert_eq!(*left, 0);
/// });
/// ```
pub struct Condvar {
    raw: RawCondvar,
}

/// Says whether a timed wait on a [`Condvar`] ran out of time.
#[derive(Debug, PartialEq, Eq, Copy, Clone)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the time ran out.
    #[must_use]
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    /// Creates a condition variable with no waiters.
    #[inline]
    #[must_use]
    pub const fn new() -> Condvar {
        Condvar { raw: RawCondvar::new() }
    }

    /// Unlocks the mutex, waits for a notification, and locks it again. No notification that comes
    /// after the unlock is missed.
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        map_result(self.wait_until(guard, None), |(guard, _)| guard)
    }

    /// Waits for as long as `condition` is true of the data.
    pub fn wait_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>>
    where
        F: FnMut(&mut T) -> bool,
    {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// Like [`wait_timeout`](Self::wait_timeout), in milliseconds. The flag is false on a timeout.
    #[deprecated(note = "replaced by `std::sync::Condvar::wait_timeout`")]
    pub fn wait_timeout_ms<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        ms: u32,
    ) -> LockResult<(MutexGuard<'a, T>, bool)> {
        let result = self.wait_timeout(guard, Duration::from_millis(ms.into()));
        map_result(result, |(guard, timeout)| (guard, !timeout.timed_out()))
    }

    /// Like [`wait`](Self::wait), but gives up after `dur`.
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        dur: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        self.wait_until(guard, deadline_after(dur))
    }

    /// Like [`wait_while`](Self::wait_while), but gives up after `dur`. It reports a timeout only
    /// if `condition` is still true.
    pub fn wait_timeout_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        dur: Duration,
        mut condition: F,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>
    where
        F: FnMut(&mut T) -> bool,
    {
        let deadline = deadline_after(dur);
        while condition(&mut guard) {
            if deadline.is_some_and(|deadline| deadline < Instant::now()) {
                return Ok((guard, WaitTimeoutResult(true)));
            }
            guard = self.wait_until(guard, deadline)?.0;
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    /// Wakes the thread that has waited longest, if any is waiting.
    #[inline]
    pub fn notify_one(&self) {
        self.raw.notify(1);
    }

    /// Wakes every thread that is waiting.
    #[inline]
    pub fn notify_all(&self) {
        self.raw.notify(usize::MAX);
    }

    fn wait_until<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        deadline: Option<Instant>,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let ticket = self.raw.prepare();
        guard.unlocked(|| match self.raw.wait(ticket, deadline) {
            Outcome::Cancelled => {
                cancel::unwind_or_return();
                WaitTimeoutResult(false)
            }
            Outcome::TimedOut => {
                // With a very short timeout the thread has not parked at all.
                checkpoint();
                WaitTimeoutResult(true)
            }
            _ => WaitTimeoutResult(false),
        })
    }
}

fn map_result<T, U>(result: LockResult<T>, change: impl FnOnce(T) -> U) -> LockResult<U> {
    match result {
        Ok(value) => Ok(change(value)),
        Err(poisoned) => Err(PoisonError::new(change(poisoned.into_inner()))),
    }
}

impl Default for Condvar {
    fn default() -> Condvar {
        Condvar::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
