//! Asks a thread to stop waiting. Only threads that were spawned cancellable can be asked.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, panic, thread};

use super::current;
use super::record::{Record, ThreadRef};
use super::wait::OnCancel;

#[derive(Default)]
pub(crate) struct State {
    cancellable: bool,
    requested: AtomicBool,
    #[cfg(linux_kernel)]
    descriptor: super::Lock<Option<std::sync::Arc<std::fs::File>>>,
}

impl State {
    pub(super) fn new(cancellable: bool) -> State {
        State { cancellable, ..State::default() }
    }
}

thread_local! {
    static HAS_UNWOUND: Cell<bool> = const { Cell::new(false) };
    static SHIELDED: Cell<bool> = const { Cell::new(false) };
}

/// Ends cancellation for the calling thread, whose thread-local destructors are about to run.
#[inline]
pub(crate) fn enter_destructors() {
    SHIELDED.set(true);
}

/// The payload with which a cancelled thread unwinds.
pub(crate) struct Unwind;

pub(crate) fn request(thread: &ThreadRef) {
    thread.cancel.requested.store(true, SeqCst);
    #[cfg(linux_kernel)]
    if let Some(descriptor) = &*thread.cancel.descriptor.lock() {
        let _ = io::Write::write(&mut &**descriptor, &1u64.to_ne_bytes());
    }
    thread.nudge();
}

/// Whether the calling thread, which `record` describes, should give up a wait of this kind.
#[inline]
pub(super) fn ends_wait(record: &Record, kind: OnCancel) -> bool {
    record.cancel.requested.load(SeqCst)
        && !thread::panicking()
        && !SHIELDED.get()
        && (kind == OnCancel::ReturnError || !HAS_UNWOUND.get())
}

/// Whether anyone could cancel the calling thread.
#[inline]
pub(crate) fn is_cancellable() -> bool {
    current::with_record(|record| record.cancel.cancellable).unwrap_or(false)
}

/// Whether a call that can return an error should report a cancellation now.
#[inline]
pub(crate) fn is_pending() -> bool {
    current::with_record(|record| ends_wait(record, OnCancel::ReturnError)).unwrap_or(false)
}

/// The error with which an I/O call reports a cancellation.
pub(crate) fn error() -> io::Error {
    io::Error::other("the task was cancelled")
}

/// Ends the calling thread's work after an unwinding wait was cancelled.
#[cold]
pub(crate) fn unwind() -> ! {
    HAS_UNWOUND.set(true);
    panic::resume_unwind(Box::new(Unwind))
}

/// Whether the calling thread is unwinding because of a cancellation.
pub(crate) fn is_unwinding() -> bool {
    HAS_UNWOUND.get() && thread::panicking()
}

/// A descriptor that becomes readable when the calling platform thread is cancelled. Get it,
/// then check [`is_pending`], then poll.
#[cfg(linux_kernel)]
pub(crate) fn descriptor() -> io::Result<std::sync::Arc<std::fs::File>> {
    use std::os::fd::FromRawFd;
    let thread = current::thread();
    let mut descriptor = thread.cancel.descriptor.lock();
    if let Some(descriptor) = &*descriptor {
        return Ok(descriptor.clone());
    }
    // SAFETY: the call takes no pointers.
    match unsafe { libc::eventfd(0, libc::EFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        new => Ok(descriptor.insert(unsafe { std::fs::File::from_raw_fd(new) }.into()).clone()),
    }
}
