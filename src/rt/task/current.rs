//! Which task the calling thread is. A virtual thread has thread-locals of its own, so this is
//! ordinary thread-local state for both kinds.

use std::cell::Cell;
use std::ptr::NonNull;

use super::header::{Task, TaskRef};

thread_local!(static TASK: Cell<Option<NonNull<Task>>> = const { Cell::new(None) });

#[inline]
pub(crate) fn pointer() -> Option<NonNull<Task>> {
    TASK.get()
}

/// # Safety
/// `task` is the caller's, which holds a reference to it until it is replaced.
#[inline]
pub(crate) unsafe fn replace(task: Option<NonNull<Task>>) -> Option<NonNull<Task>> {
    TASK.replace(task)
}

/// Calls `f` with the caller's task, if it has one yet.
#[inline]
pub(crate) fn with<R>(f: impl FnOnce(&Task) -> R) -> Option<R> {
    // SAFETY: the promise made to `replace`.
    pointer().map(|task| f(unsafe { task.as_ref() }))
}

#[inline]
pub(crate) fn task() -> Option<TaskRef> {
    // SAFETY: the promise made to `replace`.
    pointer().map(|task| unsafe { TaskRef::clone_from_raw(task) })
}

#[inline]
pub(crate) fn is_virtual() -> bool {
    with(Task::is_virtual) == Some(true)
}
