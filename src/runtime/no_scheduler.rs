//! Takes the scheduler's place on targets where every thread is an OS thread.

use std::alloc::Layout;
use std::io;
use std::num::NonZero;
use std::ptr::NonNull;
use std::time::Instant;

use super::packet::Unstarted;
use super::parker::Seen;
use super::record::{Record, ThreadRef};
use super::settings::Settings;
use super::setup::{self, Chosen, Refusal};
use super::survey::Waiting;
use super::wait::Wait;

#[derive(Default)]
pub(super) struct ThreadState {}

pub(super) enum Prepared {}

impl Prepared {
    pub(super) fn id(&self) -> NonZero<u64> {
        match *self {}
    }
}

pub(super) fn prepare(_stack_size: usize) -> io::Result<Option<Prepared>> {
    setup::start_for_spawn().map(|()| None)
}

pub(super) fn launch(_: Unstarted, prepared: Prepared) {
    match prepared {}
}

pub(super) fn unshelve(_: Layout) -> Option<NonNull<u8>> {
    None
}

pub(super) unsafe fn shelve(_: NonNull<u8>, _: Layout) -> bool {
    false
}

pub(super) fn is_mounted() -> bool {
    false
}

pub(super) fn is_forked_child() -> bool {
    false
}

pub(super) fn has_timer_by(_: Instant) -> bool {
    false
}

pub(super) fn set_timer(_: Instant) {
    unreachable!("no thread is virtual")
}

pub(super) fn give_way() {
    unreachable!("no thread is virtual")
}

pub(super) fn park(_: &Record, _: Seen, _: &Waiting<&Wait>) {
    unreachable!("no thread is virtual")
}

pub(super) unsafe fn resume(_: NonNull<Record>) {
    unreachable!("no thread is virtual")
}

pub(super) fn hasten_join(_: &ThreadRef) {}

pub(crate) fn note_join() {}

pub(crate) fn yield_now() {
    std::thread::yield_now();
}

/// Gives way if the caller is a virtual thread that has spent its slice.
pub(crate) fn checkpoint() {}

pub(crate) fn checkpoint_outside_handlers() {}

/// Whether the thread that the caller waits for could be running meanwhile.
pub(crate) fn spin_is_useful() -> bool {
    true
}

/// Runs a call that rarely blocks. If it does, the processor moves on soon.
pub(crate) fn may_block<R>(f: impl FnOnce() -> R) -> R {
    f()
}

pub(super) use may_block as wait_in_runtime;

pub(super) fn release_processor() {}

/// Only threads that stand in for virtual ones are started this way, so there is nothing to block.
#[cfg(unix)]
pub(crate) fn with_signals_blocked<R>(f: impl FnOnce() -> R) -> R {
    f()
}

pub(super) fn current_carrier() -> Option<usize> {
    None
}

/// Starts one of the runtime's OS threads.
pub(crate) fn start_os_thread(
    name: String,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    std::thread::Builder::new().name(name).spawn(body).map(drop)
}

pub(super) fn start(_: &Settings) -> Result<Chosen, Refusal> {
    Err(Refusal::Unsupported(
        "virtual threads need Linux on x86-64 or aarch64, with a dynamically linked glibc".into(),
    ))
}
