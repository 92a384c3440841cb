//! Why a task or a scope has no result.

use std::any::Any;
use std::error::Error;
use std::sync::{Mutex, PoisonError};
use std::{fmt, io, panic};

use super::Cancelled;

/// Why a task or a scope has no result of its own.
///
/// A scope returns the error type of its subtasks, which must be convertible from this. That
/// holds for [`io::Error`], for `Box<dyn Error + Send + Sync>`, and for this type itself.
#[derive(Debug)]
#[non_exhaustive]
pub enum TaskError {
    /// It was cancelled, or the caller was while waiting for it.
    Cancelled,
    /// The scope's deadline passed.
    TimedOut,
    /// It panicked.
    Panicked(Panic),
    /// The subtask's thread could not be started.
    NotStarted(io::Error),
    /// The scope needed a result, and nothing was forked.
    NoSubtasks,
}

impl TaskError {
    pub(super) fn from_payload(payload: Box<dyn Any + Send>) -> TaskError {
        if payload.is::<Cancelled>() {
            return TaskError::Cancelled;
        }
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let message = text.or_else(|| payload.downcast_ref::<&str>().copied()).map(Box::from);
        TaskError::Panicked(Panic(Box::new(Caught { message, payload: Mutex::new(payload) })))
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TaskError::Cancelled => Cancelled.fmt(f),
            TaskError::TimedOut => f.write_str("the scope's deadline passed"),
            TaskError::Panicked(panic) => panic.fmt(f),
            TaskError::NotStarted(cause) => write!(f, "failed to start a subtask: {cause}"),
            TaskError::NoSubtasks => f.write_str("the scope has no subtasks"),
        }
    }
}

impl Error for TaskError {}

impl From<Cancelled> for TaskError {
    fn from(_: Cancelled) -> TaskError {
        TaskError::Cancelled
    }
}

impl From<TaskError> for io::Error {
    fn from(error: TaskError) -> io::Error {
        match error {
            TaskError::Cancelled => Cancelled.into(),
            TaskError::TimedOut => io::Error::new(io::ErrorKind::TimedOut, error),
            _ => io::Error::other(error),
        }
    }
}

/// The panic of a task.
pub struct Panic(Box<Caught>);

struct Caught {
    message: Option<Box<str>>,
    /// Never locked. It makes the error `Sync`, as boxed errors must be.
    payload: Mutex<Box<dyn Any + Send>>,
}

impl Panic {
    /// The message, if the payload is a string, as that of `panic!` is.
    #[must_use]
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// The value with which the task panicked.
    #[must_use]
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        self.0.payload.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Continues the panic on the calling thread.
    pub fn resume(self) -> ! {
        panic::resume_unwind(self.into_payload())
    }
}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Panic").field("message", &self.message()).finish_non_exhaustive()
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a task panicked")?;
        self.message().map_or(Ok(()), |message| write!(f, ": {message}"))
    }
}

/// Why [`Executor::try_submit`](super::Executor::try_submit) started no task.
pub enum TrySubmitError<F> {
    /// The executor is at its limit. This is the closure, not yet called.
    Full(F),
    /// The thread could not be started.
    NotStarted(io::Error),
}

impl<F> fmt::Debug for TrySubmitError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TrySubmitError::Full(_) => f.debug_tuple("Full").finish_non_exhaustive(),
            TrySubmitError::NotStarted(cause) => f.debug_tuple("NotStarted").field(cause).finish(),
        }
    }
}

impl<F> fmt::Display for TrySubmitError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TrySubmitError::Full(_) => f.write_str("the executor is at its limit"),
            TrySubmitError::NotStarted(cause) => write!(f, "failed to start a task: {cause}"),
        }
    }
}

impl<F> Error for TrySubmitError<F> {}
