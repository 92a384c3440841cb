//! Takes the scheduler's place on targets where every thread is an OS thread.

use std::alloc::Layout;
use std::io;
use std::num::NonZero;
use std::ptr::NonNull;

use crate::rt::task::header::{Task, TaskRef};
use crate::rt::task::parker::Seen;

pub(crate) enum Prepared {}

impl Prepared {
    pub(crate) fn id(&self) -> NonZero<u64> {
        match *self {}
    }
}

pub(crate) fn prepare(
    _stack_size: usize,
    start_runtime: fn() -> io::Result<()>,
) -> io::Result<Option<Prepared>> {
    start_runtime().map(|()| None)
}

pub(crate) unsafe fn launch(_: TaskRef, prepared: Prepared, _: impl FnOnce(&mut ())) {
    match prepared {}
}

pub(crate) fn take_memory(_: Layout) -> Option<NonNull<u8>> {
    None
}

pub(crate) unsafe fn keep_memory(_: NonNull<u8>, _: Layout) -> bool {
    false
}

pub(crate) fn give_way() {
    unreachable!("no thread is virtual")
}

pub(crate) fn park(_: &Task, _: Seen, _: *const ()) -> bool {
    unreachable!("no thread is virtual")
}

pub(crate) unsafe fn resume(_: NonNull<Task>) {
    unreachable!("no thread is virtual")
}

pub(crate) fn hasten_join(_: &TaskRef, _has_ended: impl Fn() -> bool) {}

pub(crate) fn note_join() {}

pub(crate) fn yield_now() {
    std::thread::yield_now();
}

/// Gives way if the caller is a virtual thread that has spent its slice.
pub(crate) fn checkpoint() {}

/// Whether the thread that the caller waits for could be running meanwhile.
pub(crate) fn spin_is_useful() -> bool {
    true
}

/// Runs a call that rarely blocks. If it does, the processor moves on soon.
pub(crate) fn may_block<R>(f: impl FnOnce() -> R) -> R {
    f()
}

pub(crate) fn release_processor() {}

pub(crate) fn bind(_call: &'static std::ffi::CStr) {}

pub(crate) fn end_lease(_: &Task) {}

pub(crate) fn current_carrier() -> Option<usize> {
    None
}

/// Starts one of the runtime's OS threads.
pub(crate) fn start_os_thread(
    name: String,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    std::thread::Builder::new().name(name).spawn(body).map(drop)
}

pub(crate) fn threads_waiting() -> Option<usize> {
    None
}

pub(crate) fn is_carrier_idle_otherwise() -> bool {
    false
}
