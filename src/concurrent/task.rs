//! A thread that can be cancelled, and the handle to its result.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use super::Cancelled;
use super::cancel_handle::CancelHandle;
use super::error::TaskError;
use crate::rt::spawn::handle::{Options, Spawned};
use crate::rt::wake::family::Family;
use crate::rt::{Wake, cancel, current, deadline_after};
use crate::runtime;

/// What a task's thread leaves for the handle.
pub(super) type Outcome<T> = Result<T, Unwound>;

/// Why a closure did not return. A panic that is dropped unread goes to the task's family.
pub(super) struct Unwound(Option<Box<UnreadPanic>>);

struct UnreadPanic {
    payload: Box<dyn Any + Send>,
    family: Arc<Family>,
}

impl Unwound {
    pub(super) const CANCELLED: Unwound = Unwound(None);

    #[cold]
    fn new(payload: Box<dyn Any + Send>) -> Unwound {
        if payload.is::<Cancelled>() {
            return Unwound::CANCELLED;
        }
        let family = current::with_own_record(|record| record.cancel.family().cloned());
        let family = family.expect("every task has a family");
        Unwound(Some(Box::new(UnreadPanic { payload, family })))
    }

    pub(super) fn is_panic(&self) -> bool {
        self.0.is_some()
    }

    /// Returns the panic if the family has closed.
    fn leave_to_family(&mut self) -> Option<Box<dyn Any + Send>> {
        let panic = self.0.take()?;
        panic.family.leave_panic(panic.payload)
    }
}

impl From<Unwound> for TaskError {
    fn from(mut unwound: Unwound) -> TaskError {
        unwound.0.take().map_or(TaskError::Cancelled, |panic| Self::from_payload(panic.payload))
    }
}

impl Drop for Unwound {
    fn drop(&mut self) {
        self.leave_to_family();
    }
}

/// Runs a task's closure on its thread, unless the task has been cancelled already.
#[inline]
pub(super) fn run<T>(f: impl FnOnce() -> T) -> Outcome<T> {
    let unless_cancelled = || {
        if cancel::is_requested() {
            cancel::shield(|| drop(f));
            return Err(Unwound::CANCELLED);
        }
        Ok(__rust_begin_short_backtrace(f))
    };
    panic::catch_unwind(AssertUnwindSafe(|| cancel::run_task(unless_cancelled)))
        .unwrap_or_else(|payload| Err(Unwound::new(payload)))
}

/// Short backtraces end at this name. Where it is inlined, an unwinding task has one frame less, and
/// without debug information they end at the thread's own.
#[inline]
fn __rust_begin_short_backtrace<T>(f: impl FnOnce() -> T) -> T {
    f()
}

/// Starts the tasks of one executor or scope.
pub(super) struct Launcher {
    pub(super) family: Arc<Family>,
    stack_size: Option<usize>,
    next_number: AtomicU64,
}

impl Launcher {
    pub(super) fn new(family: Arc<Family>, stack_size: Option<usize>) -> Launcher {
        Launcher { family, stack_size, next_number: AtomicU64::new(0) }
    }

    /// # Safety
    /// Whatever `F` and `T` borrow must outlive the family's members, and the returned handle.
    #[inline]
    #[track_caller]
    pub(super) unsafe fn start<F, T>(&self, body: F) -> io::Result<Task<T>>
    where
        F: FnOnce() -> Outcome<T> + Send,
        T: Send,
    {
        let numbered = |name| format!("{name}-{}", self.next_number.fetch_add(1, Relaxed));
        let options = Options {
            name: self.family.name.as_deref().map(numbered),
            stack_size: self.stack_size,
            family: Some(self.family.clone()),
            ..Options::default()
        };
        // SAFETY: a thread leaves its family only once its closure is gone, and its result too
        // unless the handle has it. The rest is the caller's promise.
        let spawned = unsafe { runtime::spawn(options, body) }?;
        Ok(Task { spawned: Some(spawned), result: PhantomData })
    }
}

/// The handle to a task of an [`Executor`](super::Executor). Dropping it lets the task run on.
///
/// If the task panics and is not joined, closing the executor reports that. Where the handle
/// outlives the executor, dropping the handle continues the panic.
pub struct Task<T> {
    /// Present until the handle is consumed.
    spawned: Option<Spawned<Outcome<T>>>,
    result: PhantomData<T>,
}

// SAFETY: every way to start a task requires `T: Send`.
unsafe impl<T> Send for Task<T> {}
// SAFETY: a shared handle gives no access to the result.
unsafe impl<T> Sync for Task<T> {}

impl<T> Task<T> {
    /// Waits for the task and takes its result.
    ///
    /// A closure that returned gives `Ok`, even if it had been cancelled.
    ///
    /// # Errors
    /// [`TaskError::Panicked`] if the task panicked. [`TaskError::Cancelled`] if a cancellation
    /// unwound it or kept it from starting; or if the caller is cancelled, and the task runs on.
    #[inline]
    pub fn join(mut self) -> Result<T, TaskError> {
        let wake = if cancel::is_cancellable() { self.wait(None) } else { Wake::Woken };
        self.finish(wake)
    }

    /// Like [`join`](Self::join), but hands the task back if it is still running after `timeout`.
    ///
    /// ```
    /// use vstd::concurrent::{Executor, TaskError};
    /// use vstd::{thread, time::Duration};
    ///
    /// let executor = Executor::new();
    /// let task = executor.submit(|| thread::sleep(Duration::MAX));
    /// let result = task.join_timeout(Duration::from_millis(5)).unwrap_or_else(|task| {
    ///     task.cancel();
    ///     task.join()
    /// });
    /// assert!(matches!(result, Err(TaskError::Cancelled)));
    /// ```
    pub fn join_timeout(mut self, timeout: Duration) -> Result<Result<T, TaskError>, Task<T>> {
        match self.wait(deadline_after(timeout)) {
            Wake::TimedOut if !self.is_finished() => Err(self),
            wake => Ok(self.finish(wake)),
        }
    }

    /// Whether the task's closure has ended, so that `join` will be quick.
    #[must_use]
    pub fn is_finished(&self) -> bool {
        self.spawned().has_returned()
    }

    /// Asks the task, and every scope that it has open, to stop. Does not wait for that.
    ///
    /// If it has not started, its closure is dropped instead of called.
    pub fn cancel(&self) {
        if !self.is_finished() {
            cancel::request(self.spawned().thread());
        }
    }

    /// A handle with which any thread can [`cancel`](Self::cancel) the task, also during a join.
    #[must_use]
    pub fn cancel_handle(&self) -> CancelHandle {
        CancelHandle::of_task(self.spawned().thread())
    }

    fn spawned(&self) -> &Spawned<Outcome<T>> {
        self.spawned.as_ref().expect("the handle has not been consumed")
    }

    #[inline]
    fn wait(&mut self, deadline: Option<Instant>) -> Wake {
        let spawned = self.spawned.as_mut().expect("the handle has not been consumed");
        let wait = spawned.wait_terms().until(deadline);
        // A scope's body sees its subtasks to their end, and so misses no result.
        let sees_it_through = cancel::shares_fate_with(spawned.thread());
        spawned.wait(if sees_it_through { wait } else { wait.cancellable() })
    }

    #[inline]
    fn finish(mut self, wake: Wake) -> Result<T, TaskError> {
        if wake == Wake::Cancelled && !self.is_finished() {
            return Err(TaskError::Cancelled);
        }
        let spawned = self.spawned.take().expect("the handle has not been consumed");
        // A wait that gave up must not go on for the thread's destructors.
        let result = if wake == Wake::Woken { Some(spawned.join()) } else { spawned.into_result() };
        flatten(result.expect("the closure has returned"))
    }
}

#[inline]
fn flatten<T>(result: thread::Result<Outcome<T>>) -> Result<T, TaskError> {
    result.map_err(TaskError::from_payload)?.map_err(TaskError::from)
}

impl<T> Unpin for Task<T> {}

/// Awaiting the task gives what [`join`](Task::join) would, on any executor, and holds up none of its threads.
impl<T> Future for Task<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let spawned = self.spawned.as_mut().expect("the handle has not been consumed");
        Poll::Ready(flatten(ready!(spawned.poll(context))))
    }
}

impl<T> Drop for Task<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(Ok(Err(mut unwound))) = self.spawned.take().and_then(Spawned::into_result)
            && let Some(payload) = unwound.leave_to_family()
            && !thread::panicking()
        {
            panic::resume_unwind(payload);
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("is_finished", &self.is_finished()).finish_non_exhaustive()
    }
}
