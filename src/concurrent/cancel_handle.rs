//! The right to cancel, apart from the right to join.

use std::fmt;
use std::sync::{Arc, Weak};

use crate::rt::cancel;
use crate::rt::thread::record::ThreadRef;
use crate::rt::wake::family::Family;

/// Cancels a task, an executor or a scope from any thread, while its owner waits for it.
///
/// It may outlive what it cancels, and then does nothing.
///
/// ```
/// use vstd::concurrent::{Executor, TaskError};
/// use vstd::{thread, time::Duration};
///
/// let executor = Executor::new();
/// let task = executor.submit(|| thread::sleep(Duration::MAX));
/// let handle = task.cancel_handle();
/// thread::spawn(move || handle.cancel());
/// assert!(matches!(task.join(), Err(TaskError::Cancelled)));
/// ```
#[derive(Clone)]
pub struct CancelHandle(Target);

#[derive(Clone)]
enum Target {
    Task(ThreadRef),
    Family(Weak<Family>),
}

impl CancelHandle {
    pub(super) fn of_task(thread: &ThreadRef) -> CancelHandle {
        CancelHandle(Target::Task(thread.clone()))
    }

    pub(super) fn of_family(family: &Arc<Family>) -> CancelHandle {
        CancelHandle(Target::Family(Arc::downgrade(family)))
    }

    pub(super) fn of_nothing() -> CancelHandle {
        CancelHandle(Target::Family(Weak::new()))
    }

    /// Asks the task, executor or scope to stop. Does not wait for that.
    pub fn cancel(&self) {
        match &self.0 {
            Target::Task(thread) => cancel::request(thread),
            Target::Family(family) => family.upgrade().iter().for_each(|family| family.cancel()),
        }
    }
}

impl fmt::Debug for CancelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelHandle").finish_non_exhaustive()
    }
}
