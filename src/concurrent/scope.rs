//! Scopes whose subtasks hand their results to the body.

use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use super::cancel_handle::CancelHandle;
use super::error::TaskError;
use super::nursery::{Ending, Lifetimes, Nursery, Verdict};
use super::task::{Outcome, Task, Unwound};
use crate::rt::wake::family::Kind;
use crate::rt::{cancel, current, deadline_after};

/// Runs `body` with a [`Scope`] in which all must succeed, and waits for its subtasks.
///
/// The first error or panic of a subtask, or an error of the body, cancels the other subtasks and
/// the body, and is returned. [`ScopeBuilder`] has deadlines and the other policies.
///
/// ```
/// use vstd::{concurrent, io, thread, time::Duration};
///
/// let outcome: io::Result<(u32, ())> = concurrent::scope(|scope| {
///     let slow = scope.fork(|| Ok(thread::sleep(Duration::MAX)));
///     let broken = scope.fork(|| Err(io::Error::other("no such user")));
///     Ok((broken.join()?, slow.join()?))
/// });
/// assert_eq!(outcome.unwrap_err().to_string(), "no such user");
/// ```
///
/// A subtask cannot borrow what ends before the scope does, and its handle cannot leave:
///
/// ```compile_fail,E0373
/// vstd::concurrent::scope(|scope| {
///     let local = 1;
///     scope.fork(|| Ok(local + 1));
///     std::io::Result::Ok(())
/// });
/// ```
/// ```compile_fail,E0521
/// let mut escaped = None;
/// vstd::concurrent::scope(|scope| {
///     escaped = Some(scope.fork(|| Ok(1)));
///     std::io::Result::Ok(())
/// });
/// ```
///
/// # Panics
/// If `body` panics, that goes on once the subtasks have been cancelled and have ended.
pub fn scope<'env, F, R, E>(body: F) -> Result<R, E>
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env, E>) -> Result<R, E>,
    E: From<TaskError> + Send + 'env,
{
    ScopeBuilder::new().all_succeed(body)
}

/// Configures a scope, and runs it under a policy.
///
/// ```
/// use vstd::concurrent::{ScopeBuilder, TaskError};
/// use vstd::{thread, time::Duration};
///
/// let outcome = ScopeBuilder::new().timeout(Duration::from_millis(5)).all_succeed(|scope| {
///     scope.fork(|| Ok(thread::sleep(Duration::MAX))).join()
/// });
/// assert!(matches!(outcome, Err(TaskError::TimedOut)));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "must eventually run the scope"]
pub struct ScopeBuilder {
    name: Option<String>,
    deadline: Option<Instant>,
    stack_size: Option<usize>,
}

impl ScopeBuilder {
    /// A scope with no name and no deadline of its own.
    pub fn new() -> ScopeBuilder {
        ScopeBuilder::default()
    }

    /// Names the scope in dumps, and its threads `name-0`, `name-1` and so on.
    pub fn name(self, name: impl Into<String>) -> ScopeBuilder {
        ScopeBuilder { name: Some(name.into()), ..self }
    }

    /// Cancels the scope, its body included, at `deadline`. If that interrupts anything the scope
    /// fails with [`TaskError::TimedOut`]. An enclosing scope's deadline applies too.
    pub fn deadline(self, deadline: Instant) -> ScopeBuilder {
        ScopeBuilder { deadline: Some(deadline), ..self }
    }

    /// Sets the [`deadline`](Self::deadline) to `timeout` from now.
    pub fn timeout(self, timeout: Duration) -> ScopeBuilder {
        ScopeBuilder { deadline: deadline_after(timeout), ..self }
    }

    /// Gives each subtask at least `size` bytes of stack.
    pub fn stack_size(self, size: usize) -> ScopeBuilder {
        ScopeBuilder { stack_size: Some(size), ..self }
    }

    /// Runs the scope as [`scope`] does: the first failure ends it.
    pub fn all_succeed<'env, F, R, E>(self, body: F) -> Result<R, E>
    where
        F: for<'scope> FnOnce(&'scope Scope<'scope, 'env, E>) -> Result<R, E>,
        E: From<TaskError> + Send + 'env,
    {
        self.run_with_handles(true, body)
    }

    /// Runs the scope so that a subtask's failure concerns only whoever joins it.
    ///
    /// An error that nobody joins is dropped, but such a panic fails the scope at its end.
    ///
    /// ```
    /// use vstd::{concurrent::ScopeBuilder, io};
    ///
    /// let page = ScopeBuilder::new().wait_for_all(|scope| {
    ///     let text = scope.fork(|| Ok("news"));
    ///     let advert = scope.fork(|| Err(io::Error::other("down")));
    ///     Ok((text.join()?, advert.join().unwrap_or("")))
    /// })?;
    /// assert_eq!(page, ("news", ""));
    /// # io::Result::Ok(())
    /// ```
    pub fn wait_for_all<'env, F, R, E>(self, body: F) -> Result<R, E>
    where
        F: for<'scope> FnOnce(&'scope Scope<'scope, 'env, E>) -> Result<R, E>,
        E: From<TaskError> + Send + 'env,
    {
        self.run_with_handles(false, body)
    }

    fn run_with_handles<'env, F, R, E>(self, fails_fast: bool, body: F) -> Result<R, E>
    where
        F: for<'scope> FnOnce(&'scope Scope<'scope, 'env, E>) -> Result<R, E>,
        E: From<TaskError> + Send + 'env,
    {
        self.open(|nursery| {
            let scope = Scope { nursery, fails_fast, lifetimes: PhantomData };
            scope.nursery.run(|| body(&scope)).map_err(|ending| match ending {
                Ending::Decided(Verdict::Failed(error)) => error,
                Ending::Decided(Verdict::Satisfied) => unreachable!("there is no policy"),
                Ending::Overdue => TaskError::TimedOut.into(),
            })
        })
    }

    pub(super) fn open<E, R>(self, f: impl FnOnce(Nursery<E>) -> R) -> R
    where
        E: From<TaskError> + Send,
    {
        cancel::with_child_family(Kind::Scope, self.name, self.deadline, |family| {
            f(Nursery::new(family, self.stack_size))
        })
    }
}

/// Forks subtasks that end before the scope does, and so may borrow for `'env`. They may return
/// different types, and share the error type `E`.
// Without `E: 'env`, the body knows of two unrelated bounds on `'scope`: `'env`, and any lifetime in
// `E`. The compiler then makes borrows outlive both, and that of a boxed error is `'static`.
pub struct Scope<'scope, 'env: 'scope, E: 'env> {
    nursery: Nursery<E>,
    fails_fast: bool,
    lifetimes: Lifetimes<'scope, 'env>,
}

impl<'scope, E: From<TaskError> + Send> Scope<'scope, '_, E> {
    /// Runs `f` on a new virtual thread. In a scope that has been cancelled, `f` is dropped.
    ///
    /// A thread that cannot be started fails the scope with [`TaskError::NotStarted`].
    #[inline]
    #[track_caller]
    pub fn fork<F, T>(&'scope self, f: F) -> Subtask<'scope, T, E>
    where
        F: FnOnce() -> Result<T, E> + Send + 'scope,
        T: Send + 'scope,
    {
        let report = move |outcome| match outcome {
            Ok(Ok(_)) => outcome,
            failure => self.report(failure),
        };
        // SAFETY: `'scope` covers the call to `run`, and the handle cannot outlive it.
        let started = unsafe { self.nursery.fork(f, report) };
        let task = started.map_err(|cause| self.nursery.fail(TaskError::NotStarted(cause).into()));
        Subtask { task: task.ok(), scope: PhantomData }
    }

    /// A handle with which any thread can cancel the scope, its body included. If that interrupts
    /// anything, the scope fails with [`TaskError::Cancelled`].
    #[must_use]
    pub fn cancel_handle(&self) -> CancelHandle {
        CancelHandle::of_family(self.nursery.family())
    }

    /// Returns what is left for the handle of the calling subtask, which has failed.
    #[cold]
    fn report<T>(&self, failure: Outcome<Result<T, E>>) -> Outcome<Result<T, E>> {
        let cancelled_alone = current::with_own_record(|record| record.cancel.is_requested());
        if self.nursery.family().note_given_up() || !self.fails_fast {
            return failure;
        }
        let error = match failure {
            Ok(Err(error)) if !cancelled_alone => error,
            Err(unwound) if !cancelled_alone || unwound.is_panic() => {
                TaskError::from(unwound).into()
            }
            harmless => return harmless,
        };
        self.nursery.fail(error).map_or(Err(Unwound::CANCELLED), |late| Ok(Err(late)))
    }
}

/// The handle to a subtask of a [`Scope`]. Dropping it lets the subtask run on.
pub struct Subtask<'scope, T, E> {
    /// Absent if the thread could not be started.
    task: Option<Task<Result<T, E>>>,
    scope: PhantomData<&'scope ()>,
}

impl<T, E: From<TaskError>> Subtask<'_, T, E> {
    /// Waits for the subtask and takes its result.
    ///
    /// # Errors
    /// The subtask's error, or a [`TaskError`] converted. A failure that ended the scope is the
    /// scope's to return, and shows here as a cancellation: pass that on with `?`.
    #[inline]
    pub fn join(self) -> Result<T, E> {
        self.task.ok_or(TaskError::Cancelled)?.join()?
    }

    /// Whether the subtask has ended, so that `join` will be quick.
    #[must_use]
    pub fn is_finished(&self) -> bool {
        self.task.as_ref().is_none_or(Task::is_finished)
    }

    /// A handle with which any thread can [`cancel`](Self::cancel) this subtask, also during a join.
    #[must_use]
    pub fn cancel_handle(&self) -> CancelHandle {
        self.task.as_ref().map_or_else(CancelHandle::of_nothing, Task::cancel_handle)
    }

    /// Asks this subtask alone to stop. From then on its errors do not fail the scope.
    pub fn cancel(&self) {
        if let Some(task) = &self.task {
            task.cancel();
        }
    }
}

impl<E> fmt::Debug for Scope<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.nursery.describe(f.debug_struct("Scope"))
    }
}

impl<T, E> fmt::Debug for Subtask<'_, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subtask").finish_non_exhaustive()
    }
}
