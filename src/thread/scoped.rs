//! Threads that may borrow from their parent.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{fmt, io};

use super::{Builder, JoinHandle, Result, Thread, current};
use crate::runtime::group::Group;
use crate::runtime::spawn::{self, Options};

/// Starts threads that end before [`scope`] returns, and so may borrow for `'env`.
pub struct Scope<'scope, 'env: 'scope> {
    group: Arc<Group>,
    owner: Thread,
    /// Both lifetimes are invariant: a shorter `'scope` would let a thread borrow a local of the
    /// scope's closure.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// The right to join a thread of a [`Scope`].
pub struct ScopedJoinHandle<'scope, T> {
    handle: JoinHandle<T>,
    scope: PhantomData<&'scope ()>,
    result: PhantomData<SentOnce<T>>,
}

/// `Send` and `Sync` exactly when `T` is `Send`.
type SentOnce<T> = Arc<std::sync::Mutex<UnsafeCell<T>>>;

/// Runs `f` with a [`Scope`], then waits for every thread that was started in it.
///
/// ```
/// let mut halves = [[1, 2], [3, 4]];
/// vstd::thread::scope(|scope| {
///     for half in &mut halves {
///         scope.spawn(|| half.reverse());
///     }
/// });
/// assert_eq!(halves, [[2, 1], [4, 3]]);
/// ```
///
/// # Panics
/// Panics, once all have ended, if `f` did or if a thread that was not joined did.
#[track_caller]
pub fn scope<'env, F, T>(f: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let scope = Scope { group: Arc::new(Group::new()), owner: current(), lifetimes: PhantomData };
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| f(&scope)));
    let unseen_panic = scope.group.close();
    let value = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
    assert!(!unseen_panic, "a scoped thread panicked");
    value
}

impl<'scope> Scope<'scope, '_> {
    /// Runs `f` on a new virtual thread.
    ///
    /// # Panics
    /// Panics where [`Builder::spawn_scoped`] returns an error.
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        Builder::new().spawn_scoped(self, f).expect("failed to spawn thread")
    }
}

impl Builder {
    /// Starts the thread in `scope`.
    ///
    /// # Errors
    /// Fails as [`Builder::spawn`] does.
    #[track_caller]
    pub fn spawn_scoped<'scope, 'env, F, T>(
        self,
        scope: &'scope Scope<'scope, 'env>,
        f: F,
    ) -> io::Result<ScopedJoinHandle<'scope, T>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let options = Options { group: Some(scope.group.clone()), ..self.into_options() };
        // SAFETY: `scope` does not return, and so `'scope` does not end, before the closure and
        // its result are gone: only then does the thread leave the group.
        let handle = JoinHandle::new(unsafe { spawn::spawn(options, f) }?);
        Ok(ScopedJoinHandle { handle, scope: PhantomData, result: PhantomData })
    }
}

impl<T> ScopedJoinHandle<'_, T> {
    /// The thread that this handle can join.
    #[must_use]
    pub fn thread(&self) -> &Thread {
        self.handle.thread()
    }

    /// See [`JoinHandle::join`]. A panic that is returned here no longer makes the scope panic.
    pub fn join(self) -> Result<T> {
        self.handle.join()
    }

    /// See [`JoinHandle::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("num_running_threads", &self.group.threads())
            .field("a_thread_panicked", &self.group.has_unseen_panic())
            .field("main_thread", &self.owner)
            .finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedJoinHandle").finish_non_exhaustive()
    }
}
