//! Who the calling thread is. A virtual thread has thread-locals of its own, so this is ordinary
//! thread-local state for both kinds.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::record::{Record, ThreadRef};
use super::{exit_hook, scheduler, sink, survey};

struct Local {
    record: Cell<Option<NonNull<Record>>>,
    /// Survives the record, for destructors that run after it has been let go.
    id: Cell<u64>,
    pins: Cell<u32>,
    is_virtual: Cell<bool>,
}

thread_local! {
    static LOCAL: Local = const {
        Local {
            record: Cell::new(None),
            id: Cell::new(0),
            pins: Cell::new(0),
            is_virtual: Cell::new(false),
        }
    };
}

#[inline]
pub(crate) fn is_virtual() -> bool {
    LOCAL.with(|local| local.is_virtual.get())
}

#[inline]
pub(crate) fn is_pinned() -> bool {
    LOCAL.with(|local| local.pins.get() != 0)
}

/// Whether a wait would unmount the caller, rather than put an OS thread to sleep.
#[inline]
pub(crate) fn can_unmount() -> bool {
    !is_pinned() && scheduler::is_mounted()
}

#[inline]
pub(super) fn record_pointer() -> Option<NonNull<Record>> {
    LOCAL.with(|local| local.record.get())
}

/// Calls `f` with the caller's record, without making one for a thread that has none yet.
#[inline]
pub(crate) fn with_record<R>(f: impl FnOnce(&Record) -> R) -> Option<R> {
    // SAFETY: the thread holds a reference to its record for as long as the pointer is set.
    record_pointer().map(|record| f(unsafe { record.as_ref() }))
}

/// Calls `f` with the caller's record. A thread that vstd did not start gets one now.
#[inline]
pub(crate) fn with_own_record<R>(f: impl FnOnce(&Record) -> R) -> R {
    // SAFETY: the thread holds a reference to its record for as long as the pointer is set.
    f(unsafe { record_pointer().unwrap_or_else(adopt).as_ref() })
}

/// The calling thread. One that vstd did not start gets its record now.
#[inline]
pub(crate) fn thread() -> ThreadRef {
    let record = record_pointer().unwrap_or_else(adopt);
    // SAFETY: the thread holds a reference to its record for as long as the pointer is set.
    unsafe { ThreadRef::clone_from_raw(record) }
}

/// The global allocator may be the caller, so this does not use it.
#[cold]
fn adopt() -> NonNull<Record> {
    let former_id = LOCAL.with(|local| local.id.get()).try_into().ok();
    // A thread that has let its record go has lost std's handle too.
    let handle = former_id.is_none().then(std::thread::current);
    begin_platform(ThreadRef::adopted(former_id, handle.as_ref().and_then(|it| it.name())))
}

/// Makes `thread` the identity of the calling OS thread, until its destructors have run.
pub(super) fn begin_platform(thread: ThreadRef) -> NonNull<Record> {
    let_go();
    LOCAL.with(|local| local.id.set(thread.id.get()));
    let listed = thread.clone();
    let record = thread.into_raw();
    LOCAL.with(|local| local.record.set(Some(record)));
    exit_hook::arm();
    survey::enter(listed);
    record
}

/// Called by the exit hook of an OS thread.
pub(super) fn end_platform() {
    // A virtual thread can have armed the hook before it began.
    if !is_virtual() {
        sink::thread_ended();
        let_go();
    }
}

/// Ends what [`begin_platform`] began. A thread that is just starting has been adopted already if
/// the global allocator ran under its thread-locals, and asked who it was.
#[cold]
fn let_go() {
    if let Some(record) = LOCAL.with(|local| local.record.take()) {
        // SAFETY: `begin_platform` left this reference, and the pointer has been cleared.
        let thread = unsafe { ThreadRef::from_raw(record) };
        survey::leave(&thread);
        thread.finish();
    }
}

/// # Safety
/// The caller is the virtual thread that `record` describes, which outlives it.
#[cfg(virtual_threads)]
#[inline]
pub(super) unsafe fn begin_virtual(record: NonNull<Record>) {
    if record_pointer().is_some() {
        let_go();
    }
    LOCAL.with(|local| {
        local.record.set(Some(record));
        local.is_virtual.set(true);
    });
}

/// The calling thread's name, for a message after which the process aborts.
#[cfg(virtual_threads)]
pub(super) fn name_for_last_words() -> Option<&'static str> {
    // SAFETY: the record outlives its thread, which will not get past the abort.
    record_pointer().and_then(|record| unsafe { record.as_ref() }.name.as_deref())
}

/// While one exists, the thread that made it does not unmount: its waits sleep in the kernel.
pub(crate) struct Pin(PhantomData<*const ()>);

impl Pin {
    #[inline]
    pub(crate) fn new() -> Pin {
        LOCAL.with(|local| local.pins.set(local.pins.get() + 1));
        Pin(PhantomData)
    }
}

impl Drop for Pin {
    #[inline]
    fn drop(&mut self) {
        LOCAL.with(|local| local.pins.set(local.pins.get() - 1));
    }
}

/// Runs runtime code that must not unmount, whatever the allocator or libc do inside it.
#[inline]
pub(crate) fn pinned<R>(f: impl FnOnce() -> R) -> R {
    let _pin = Pin::new();
    f()
}
