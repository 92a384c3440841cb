//! Gives the calling thread its record, and takes it away at the end.

use std::cell::Cell;
use std::num::NonZero;
use std::ptr::NonNull;

pub(crate) use super::record::with_current as with_record;
use super::record::{Record, ThreadRef};
use super::{events, exit_hook, registry};
use crate::rt::task::current as task;
pub(crate) use crate::rt::task::current::is_virtual;
use crate::rt::task::header::{Task, TaskRef};

thread_local! {
    /// Survives the record, for destructors that run after it has been let go.
    static ID: Cell<Option<NonZero<u64>>> = const { Cell::new(None) };
}

/// Calls `f` with the caller's record. A thread that vstd did not start gets one now.
#[inline]
pub(crate) fn with_own_record<R>(f: impl FnOnce(&Record) -> R) -> R {
    // SAFETY: the thread holds a reference to its record for as long as the pointer is set.
    f(unsafe { task::pointer().unwrap_or_else(adopt).cast().as_ref() })
}

/// The calling thread. One that vstd did not start gets its record now.
#[inline]
pub(crate) fn thread() -> ThreadRef {
    ThreadRef(with_own_record(|_| task::task()).expect("it has one now"))
}

/// The global allocator may be the caller, so this does not use it.
#[cold]
fn adopt() -> NonNull<Task> {
    // A thread that has let its record go has lost std's handle too.
    let handle = ID.get().is_none().then(std::thread::current);
    begin_platform(ThreadRef::adopted(ID.get(), handle.as_ref().and_then(|it| it.name())))
}

/// Makes `thread` the identity of the calling OS thread, until its destructors have run.
pub(crate) fn begin_platform(thread: ThreadRef) -> NonNull<Task> {
    let_go();
    ID.set(Some(thread.id));
    let own = thread.clone().0.into_raw();
    // SAFETY: that reference stays until `let_go`.
    unsafe { task::replace(Some(own)) };
    exit_hook::arm(end_platform);
    registry::enter(thread);
    own
}

fn end_platform() {
    // A virtual thread can have armed the hook before it began.
    if task::with(Task::began_virtual) != Some(true) {
        events::thread_ended();
        let_go();
    }
}

/// Ends what [`begin_platform`] began. A thread that is just starting has been adopted already if
/// the global allocator ran under its thread-locals, and asked who it was.
#[cold]
fn let_go() {
    // SAFETY: `begin_platform` left this reference, and the pointer is cleared.
    if let Some(thread) = unsafe { task::replace(None).map(|it| ThreadRef(TaskRef::from_raw(it))) }
    {
        registry::leave(&thread);
        thread.finish();
    }
}

/// # Safety
/// The caller is the virtual thread that `own` describes, which outlives it.
#[cfg(virtual_threads)]
#[inline]
pub(crate) unsafe fn begin_virtual(own: NonNull<Task>) {
    if task::pointer().is_some() {
        let_go();
    }
    // SAFETY: the caller's promise.
    unsafe { task::replace(Some(own)) };
}

/// The calling thread's name, for a caller that is done with it before the thread goes on.
#[cfg(virtual_threads)]
pub(crate) fn borrowed_name() -> Option<&'static str> {
    // SAFETY: the record outlives its thread.
    task::pointer().and_then(|task| unsafe { task.cast::<Record>().as_ref() }.name())
}
