//! Threads that may borrow from their parent.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{fmt, io};

use super::Result;
use super::builder::Builder;
use super::identity::{Thread, current};
use super::join_handle::JoinHandle;
use crate::rt::cancel;
use crate::rt::spawn::handle::Options;
use crate::rt::wake::family::{Family, Kind};
use crate::rt::wake::wait_group::WaitGroup;
use crate::runtime;

/// Starts threads that end before [`scope`] returns, and so may borrow for `'env`.
pub struct Scope<'scope, 'env: 'scope> {
    group: Arc<WaitGroup>,
    owner: Thread,
    /// Present if the owner can be cancelled. The threads then share its fate.
    family: Option<Arc<Family>>,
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
/// In a task that is cancelled the threads are cancelled too, and still waited for.
///
/// # Panics
/// Panics, once all have ended, if `f` did or if a thread that was not joined did.
#[track_caller]
pub fn scope<'env, F, T>(f: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let run = |family| {
        let group = Arc::new(WaitGroup::new());
        let scope = Scope { group, owner: current(), family, lifetimes: PhantomData };
        (panic::catch_unwind(AssertUnwindSafe(|| f(&scope))), scope.group.close())
    };
    let (outcome, unseen_panic) = if cancel::is_cancellable() {
        cancel::with_child_family(Kind::ThreadScope, None, None, |family| run(Some(family.clone())))
    } else {
        run(None)
    };
    let value = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
    if unseen_panic {
        cancel::unwind_if_cancelled();
    }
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
        let (group, family) = (Some(scope.group.clone()), scope.family.clone());
        let options = Options { group, family, ..self.into_options() };
        // SAFETY: `scope` does not return, and so `'scope` does not end, before the closure and
        // its result are gone: only then does the thread leave the group.
        let spawned = unsafe {
            match scope.family {
                Some(_) => runtime::spawn(options, || cancel::run_task(f)),
                None => runtime::spawn(options, f),
            }
        };
        let handle = JoinHandle::new(spawned?);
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
