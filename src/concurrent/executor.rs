//! A fresh thread for each task, and one place to wait for them all.

use std::{fmt, io, mem, thread};

use super::cancel_handle::CancelHandle;
use super::error::{TaskError, TrySubmitError};
use super::limit::{Limit, Place};
use super::task::{self, Launcher, Task};
use crate::rt::wake::family::{Family, Kind};
use crate::rt::{OnCancel, Wake, cancel};

/// Runs each task on a new virtual thread. Closing or dropping it waits for them all.
///
/// It is not a pool: it keeps no threads, and nothing of a task that has finished.
///
/// ```
/// use vstd::concurrent::Executor;
///
/// let executor = Executor::builder().name("worker").limit(20).build();
/// let squares: Vec<_> = (0..100).map(|n| executor.submit(move || n * n)).collect();
/// let sum = squares.into_iter().map(|task| task.join()).sum::<Result<u32, _>>()?;
/// assert_eq!(sum, 328_350);
/// executor.close()?;
/// # Ok::<(), vstd::concurrent::TaskError>(())
/// ```
///
/// Tasks cannot borrow, since an executor can be leaked. Use a [`scope`](super::scope()) for that.
///
/// ```compile_fail,E0373
/// let local = 1;
/// vstd::concurrent::Executor::new().submit(|| println!("{local}"));
/// ```
///
/// # Panics
/// Dropping it continues a panic that [`close`](Self::close) would have returned.
pub struct Executor {
    launcher: Launcher,
    limit: Option<Limit>,
    is_closed: bool,
}

/// Configures an [`Executor`].
#[derive(Clone, Debug, Default)]
#[must_use = "must eventually build the executor"]
pub struct ExecutorBuilder {
    name: Option<String>,
    limit: Option<usize>,
    stack_size: Option<usize>,
}

impl ExecutorBuilder {
    /// Names the executor in dumps, and its threads `name-0`, `name-1` and so on.
    pub fn name(self, name: impl Into<String>) -> ExecutorBuilder {
        ExecutorBuilder { name: Some(name.into()), ..self }
    }

    /// Allows at most `tasks` in flight. At the limit `submit` waits, and `try_submit` refuses.
    ///
    /// # Panics
    /// Panics if `tasks` is zero.
    #[track_caller]
    pub fn limit(self, tasks: usize) -> ExecutorBuilder {
        assert!(tasks > 0, "an executor's limit must be at least 1");
        ExecutorBuilder { limit: Some(tasks), ..self }
    }

    /// Gives each task at least `size` bytes of stack.
    pub fn stack_size(self, size: usize) -> ExecutorBuilder {
        ExecutorBuilder { stack_size: Some(size), ..self }
    }

    /// Makes the executor.
    #[must_use]
    pub fn build(self) -> Executor {
        Executor {
            launcher: Launcher::new(Family::new(Kind::Executor, self.name, None), self.stack_size),
            limit: self.limit.map(Limit::new),
            is_closed: false,
        }
    }
}

impl Executor {
    /// An executor with no limit, whose threads have no names.
    #[must_use]
    pub fn new() -> Executor {
        Executor::builder().build()
    }

    /// Starts to configure an executor.
    pub fn builder() -> ExecutorBuilder {
        ExecutorBuilder::default()
    }

    /// Runs `f` on a new virtual thread. At the limit it first waits its turn, and unwinds if the
    /// caller is cancelled meanwhile.
    ///
    /// # Panics
    /// Panics if the thread cannot be started.
    #[inline]
    #[track_caller]
    pub fn submit<F, T>(&self, f: F) -> Task<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.start(self.limit.as_ref().map(Limit::take), f).expect("failed to start a task")
    }

    /// Like [`submit`](Self::submit), but neither waits nor panics.
    ///
    /// ```
    /// use vstd::concurrent::{Executor, TrySubmitError};
    ///
    /// let executor = Executor::builder().limit(1).build();
    /// let busy = executor.submit(|| loop { vstd::thread::park() });
    /// let Err(TrySubmitError::Full(refused)) = executor.try_submit(|| 7) else { panic!() };
    /// assert_eq!(refused(), 7);
    /// busy.cancel();
    /// ```
    #[track_caller]
    pub fn try_submit<F, T>(&self, f: F) -> Result<Task<T>, TrySubmitError<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        match self.limit.as_ref().map(Limit::try_take) {
            Some(None) => Err(TrySubmitError::Full(f)),
            place => self.start(place.flatten(), f).map_err(TrySubmitError::NotStarted),
        }
    }

    /// Cancels every task, also those submitted from now on. Does not wait for them.
    pub fn cancel(&self) {
        self.launcher.family.cancel();
    }

    /// A handle with which any thread can [`cancel`](Self::cancel) the tasks, also during a close.
    #[must_use]
    pub fn cancel_handle(&self) -> CancelHandle {
        CancelHandle::of_family(&self.launcher.family)
    }

    /// Waits for every task. If the caller is cancelled, it cancels them and still waits.
    ///
    /// One of the executor's own tasks cannot wait for itself, and so does not wait at all.
    ///
    /// # Errors
    /// The first panic of a task whose handle was dropped without a join. Or else
    /// [`TaskError::Cancelled`], if the caller's cancellation cut tasks short.
    pub fn close(mut self) -> Result<(), TaskError> {
        self.wait_for_tasks()
    }

    #[inline]
    #[track_caller]
    fn start<F, T>(&self, place: Option<Place>, f: F) -> io::Result<Task<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let body = move || {
            let _place = place;
            task::run(f)
        };
        // SAFETY: `'static` values borrow nothing that could end.
        unsafe { self.launcher.start(body) }
    }

    fn wait_for_tasks(&mut self) -> Result<(), TaskError> {
        let family = &self.launcher.family;
        if mem::replace(&mut self.is_closed, true) {
            return Ok(());
        }
        let mut cut_short = false;
        if !family.includes_caller() {
            family.members.stop_admitting();
            cut_short = cancel::is_unwinding()
                || family.members.wait("executor", OnCancel::ReturnError) == Wake::Cancelled;
            if cut_short {
                family.cancel();
                let _ = family.members.wait("executor", OnCancel::KeepWaiting);
            }
        }
        match family.collect_panic() {
            Some(payload) => Err(TaskError::from_payload(payload)),
            None if cut_short => Err(TaskError::Cancelled),
            None => Ok(()),
        }
    }
}

impl Default for Executor {
    fn default() -> Executor {
        Executor::new()
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        match self.wait_for_tasks() {
            Err(TaskError::Panicked(panic)) if !thread::panicking() => panic.resume(),
            Err(_) => cancel::unwind_if_cancelled(),
            Ok(()) => {}
        }
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = &self.launcher.family;
        f.debug_struct("Executor")
            .field("name", &family.name)
            .field("running", &family.members.threads())
            .finish_non_exhaustive()
    }
}
