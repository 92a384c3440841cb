//! Scopes whose subtasks hand their results to a policy.

use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};

use super::cancel_handle::CancelHandle;
use super::combiner::Combiner;
use super::error::TaskError;
use super::nursery::{Ending, Lifetimes, Nursery, Verdict};
use super::scope::ScopeBuilder;
use super::task::Outcome;

/// Decides when a scope has seen enough, and makes its result from those of its subtasks.
///
/// ```
/// use std::ops::ControlFlow;
/// use vstd::concurrent::{Policy, ScopeBuilder};
/// use vstd::{io, thread, time::Duration};
///
/// /// The first two answers.
/// struct Quorum(Vec<u32>);
///
/// impl Policy<u32, io::Error> for Quorum {
///     type Output = Vec<u32>;
///
///     fn on_result(&mut self, result: io::Result<u32>) -> ControlFlow<()> {
///         self.0.extend(result);
///         if self.0.len() == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
///     }
///
///     fn finish(self) -> io::Result<Vec<u32>> {
///         if self.0.len() == 2 { Ok(self.0) } else { Err(io::Error::other("no quorum")) }
///     }
/// }
///
/// let answers = ScopeBuilder::new().with_policy(Quorum(Vec::new()), |scope| {
///     for delay in [Duration::ZERO, Duration::MAX, Duration::ZERO] {
///         scope.fork(move || Ok(thread::sleep(delay)).map(|()| 7));
///     }
///     Ok(())
/// })?;
/// assert_eq!(answers, [7, 7]);
/// # io::Result::Ok(())
/// ```
pub trait Policy<T, E>: Send + Sized {
    /// What the scope returns when it succeeds.
    type Output;

    /// Sees each result in the order of arrival, one at a time, until the scope is cancelled.
    /// A panic arrives as an error. `Break` cancels the other subtasks and the body.
    ///
    /// It runs on a subtask's thread, shielded. If it panics, that fails the scope.
    fn on_result(&mut self, result: Result<T, E>) -> ControlFlow<()>;

    /// Makes the scope's result, after a `Break` or the last subtask's result.
    fn finish(self) -> Result<Self::Output, E>;

    /// Takes the place of [`finish`](Self::finish) if the deadline passed first. Override it to
    /// make do with the results so far.
    fn on_timeout(self) -> Result<Self::Output, E>
    where
        E: From<TaskError>,
    {
        Err(TaskError::TimedOut.into())
    }
}

/// The policy of [`first_success`].
#[derive(Debug)]
pub struct FirstSuccess<T, E>(Option<Result<T, E>>);

impl<T, E> Default for FirstSuccess<T, E> {
    fn default() -> Self {
        FirstSuccess(None)
    }
}

impl<T: Send, E: From<TaskError> + Send> Policy<T, E> for FirstSuccess<T, E> {
    type Output = T;

    fn on_result(&mut self, result: Result<T, E>) -> ControlFlow<()> {
        if result.is_ok() {
            self.0 = Some(result);
            return ControlFlow::Break(());
        }
        self.0.get_or_insert(result);
        ControlFlow::Continue(())
    }

    fn finish(self) -> Result<T, E> {
        self.0.ok_or(TaskError::NoSubtasks)?
    }

    fn on_timeout(self) -> Result<T, E> {
        self.0.filter(Result::is_ok).ok_or(TaskError::TimedOut)?
    }
}

/// Runs a scope that returns its first success, which cancels the other subtasks and the body.
/// If all fail, it returns the first error.
///
/// ```
/// use vstd::{concurrent, io, thread, time::Duration};
///
/// let mirror = concurrent::first_success(|scope| {
///     scope.fork(|| Ok(thread::sleep(Duration::MAX)).map(|()| "near"));
///     concurrent::sleep(Duration::from_millis(5))?; // ask another only if it is slow
///     scope.fork(|| Ok("far"));
///     Ok(())
/// });
/// assert_eq!(mirror.map_err(|error: io::Error| error.kind()), Ok("far"));
/// ```
///
/// ```compile_fail,E0597
/// vstd::concurrent::first_success(|scope| {
///     let local = 1;
///     let borrowed = &local;
///     scope.fork(move || Ok(*borrowed));
///     std::io::Result::Ok(())
/// });
/// ```
pub fn first_success<'env, F, T, E>(body: F) -> Result<T, E>
where
    F: for<'scope> FnOnce(&'scope PolicyScope<'scope, 'env, T, E>) -> Result<(), E>,
    T: Send + 'env,
    E: From<TaskError> + Send + 'env,
{
    ScopeBuilder::new().first_success(body)
}

impl ScopeBuilder {
    /// Runs the scope as [`first_success`] does.
    pub fn first_success<'env, F, T, E>(self, body: F) -> Result<T, E>
    where
        F: for<'scope> FnOnce(&'scope PolicyScope<'scope, 'env, T, E>) -> Result<(), E>,
        T: Send + 'env,
        E: From<TaskError> + Send + 'env,
    {
        self.with_policy(FirstSuccess::default(), body)
    }

    /// Runs the scope under a [`Policy`]. An error of the body cancels it and is returned.
    pub fn with_policy<'env, P, F, T, E>(self, policy: P, body: F) -> Result<P::Output, E>
    where
        P: Policy<T, E> + 'env,
        F: for<'scope> FnOnce(&'scope PolicyScope<'scope, 'env, T, E, P>) -> Result<(), E>,
        T: Send + 'env,
        E: From<TaskError> + Send + 'env,
    {
        self.open(|nursery| {
            let combiner = Combiner::new(policy);
            let scope = PolicyScope { nursery, combiner, lifetimes: PhantomData };
            match scope.nursery.run(|| body(&scope)) {
                Ok(()) | Err(Ending::Decided(Verdict::Satisfied)) => {
                    scope.combiner.take_state().finish()
                }
                Err(Ending::Decided(Verdict::Failed(error))) => Err(error),
                Err(Ending::Overdue) => scope.combiner.take_state().on_timeout(),
            }
        })
    }
}

/// Forks subtasks whose results go to the policy `P`. They end before the scope does, and so may
/// borrow for `'env`.
// The parameters outlive `'env` for the reason given at `Scope`.
pub struct PolicyScope<'scope, 'env: 'scope, T: 'env, E: 'env, P: 'env = FirstSuccess<T, E>> {
    nursery: Nursery<E>,
    combiner: Combiner<P, Result<T, E>>,
    lifetimes: Lifetimes<'scope, 'env>,
}

impl<'scope, T: Send, E: From<TaskError> + Send, P: Policy<T, E>> PolicyScope<'scope, '_, T, E, P> {
    /// Runs `f` on a new virtual thread. In a scope that has been cancelled, `f` is dropped.
    ///
    /// A thread that cannot be started fails the scope with [`TaskError::NotStarted`].
    #[track_caller]
    pub fn fork<F>(&'scope self, f: F)
    where
        F: FnOnce() -> Result<T, E> + Send + 'scope,
    {
        let report = move |outcome: Outcome<Result<T, E>>| {
            let result = outcome.unwrap_or_else(|unwound| Err(TaskError::from(unwound).into()));
            self.combiner.submit(result, |policy, result| self.show(policy, result));
            Ok(())
        };
        // SAFETY: `'scope` covers the call to `run`, and the handle is dropped here.
        if let Err(cause) = unsafe { self.nursery.fork(f, report) } {
            self.nursery.fail(TaskError::NotStarted(cause).into());
        }
    }

    /// A handle with which any thread can cancel the scope, its body included. If that interrupts
    /// anything, the scope fails with [`TaskError::Cancelled`].
    #[must_use]
    pub fn cancel_handle(&self) -> CancelHandle {
        CancelHandle::of_family(self.nursery.family())
    }

    fn show(&self, policy: &mut P, result: Result<T, E>) {
        let judge = || {
            if !self.nursery.family().note_given_up() && policy.on_result(result).is_break() {
                let _ = self.nursery.decide(Verdict::Satisfied);
            }
        };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(judge)) {
            self.nursery.fail(TaskError::from_payload(payload).into());
        }
    }
}

impl<T, E, P> fmt::Debug for PolicyScope<'_, '_, T, E, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.nursery.describe(f.debug_struct("PolicyScope"))
    }
}
