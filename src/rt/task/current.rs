//! Which task the calling thread is. A virtual thread has thread-locals of its own, so this is
//! ordinary thread-local state for both kinds.

use std::cell::Cell;
use std::ptr::NonNull;

use super::header::{Task, TaskRef};
use super::holder::Holder;

thread_local!(static TASK: Cell<Option<NonNull<Task>>> = const { Cell::new(None) });
thread_local!(static HOLDER: Cell<Option<Holder>> = const { Cell::new(None) });

#[inline]
pub(crate) fn pointer() -> Option<NonNull<Task>> {
    TASK.get()
}

/// # Safety
/// `task` is the caller's, which holds a reference to it until it is replaced.
#[inline]
pub(crate) unsafe fn replace(task: Option<NonNull<Task>>) -> Option<NonNull<Task>> {
    HOLDER.set(None);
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

/// The mark that the caller leaves on a lock. It changes if the caller gets or loses its task.
#[inline]
pub(crate) fn holder() -> Holder {
    #[cold]
    fn learn() -> Holder {
        #[cfg(virtual_threads)]
        use crate::sys::os_thread::id_from_glibc as os_id;
        let of_task = with(|task| Holder::with_id(task.id.get()));
        HOLDER.set(of_task.or_else(|| os_id().map(Holder::with_os_id)));
        HOLDER.get().unwrap_or(Holder::UNKNOWN)
    }
    HOLDER.get().unwrap_or_else(learn)
}

/// The kernel's number for the calling OS thread.
pub(crate) fn os_id() -> Option<u32> {
    #[cfg(virtual_threads)]
    return Some(crate::sys::os_thread::id());
    #[cfg(all(linux_kernel, not(virtual_threads)))]
    // SAFETY: the call takes no arguments, and cannot fail.
    return Some(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
    #[cfg(not(linux_kernel))]
    None
}

#[inline]
pub(crate) fn is_virtual() -> bool {
    with(Task::is_virtual) == Some(true)
}
