//! What a task can do about its own cancellation.

use std::time::{Duration, Instant};

use super::Cancelled;
use crate::rt::{self, OnCancel, Reason, Wait, Wake, cancel};

/// Whether the caller has been asked to stop. False in a [`shield`], and outside tasks and scopes.
#[must_use]
#[inline]
pub fn is_cancelled() -> bool {
    cancel::is_requested()
}

/// [`is_cancelled`] for use with `?`, in code that computes for long without blocking.
///
/// ```
/// use vstd::concurrent::{self, Cancelled, Executor};
///
/// let executor = Executor::new();
/// let task = executor.submit(|| -> Result<(), Cancelled> {
///     loop {
///         concurrent::check_cancelled()?;
///     }
/// });
/// task.cancel();
/// executor.close().unwrap();
/// ```
#[inline]
pub fn check_cancelled() -> Result<(), Cancelled> {
    if is_cancelled() { Err(Cancelled) } else { Ok(()) }
}

/// The nearest deadline of the scopes that the caller is in, to pass to a library's own timeout.
///
/// It may have passed. A [`shield`] hides the deadlines outside it, and a thread that unwinds has none.
///
/// ```
/// use vstd::concurrent::{self, ScopeBuilder, TaskError};
/// use vstd::time::{Duration, Instant};
///
/// let end = Instant::now() + Duration::from_secs(60);
/// let seen: Result<_, TaskError> = ScopeBuilder::new().deadline(end).all_succeed(|scope| {
///     scope.fork(|| Ok(concurrent::deadline())).join()
/// });
/// assert_eq!((seen.unwrap(), concurrent::deadline()), (Some(end), None));
/// ```
#[must_use]
#[inline]
pub fn deadline() -> Option<Instant> {
    cancel::deadline(OnCancel::ReturnError)
}

/// Runs `f` as if the caller could not be cancelled. A cancellation takes effect afterwards.
///
/// A scope that is opened inside still obeys its own policy and deadline, which is the way to
/// bound a clean-up.
///
/// ```
/// use vstd::concurrent::{self, ScopeBuilder, TaskError};
/// use vstd::{thread, time::Duration};
///
/// let mut committed = false;
/// let outcome = ScopeBuilder::new().timeout(Duration::from_millis(1)).all_succeed(|_| {
///     concurrent::shield(|| {
///         thread::sleep(Duration::from_millis(5));
///         committed = true;
///     });
///     Ok(concurrent::check_cancelled()?)
/// });
/// assert!(committed && matches!(outcome, Err(TaskError::TimedOut)));
/// ```
#[inline]
pub fn shield<R>(f: impl FnOnce() -> R) -> R {
    cancel::shield(f)
}

/// Like `thread::sleep`, but reports a cancellation instead of unwinding. So it can be cancelled
/// under `panic = "abort"` too.
pub fn sleep(duration: Duration) -> Result<(), Cancelled> {
    rt::checkpoint();
    match Wait::new(Reason::Sleep).cancellable().expire_after(duration) {
        Wake::Cancelled => Err(Cancelled),
        _ => Ok(()),
    }
}
