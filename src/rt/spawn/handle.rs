//! A spawn, and the handle that joins it.

use std::ffi::CString;
use std::panic::Location;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::{env, io, thread};

use super::awaited::Awaited;
use super::packet::{self, Claim, Unstarted};
use crate::rt::task::header;
use crate::rt::task::pin::can_unmount;
use crate::rt::thread::record::{Record, ThreadRef};
use crate::rt::thread::{current, events, registry};
use crate::rt::wake::family::Family;
use crate::rt::wake::terms::{Reason, Wait, Wake};
use crate::rt::wake::wait_group::WaitGroup;
use crate::rt::{sched, task};

/// How to start a thread.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: Option<String>,
    pub(crate) stack_size: Option<usize>,
    pub(crate) platform: bool,
    pub(crate) family: Option<Arc<Family>>,
    pub(crate) group: Option<Arc<WaitGroup>>,
}

/// A started thread and the claim to its result. Dropping it lets the thread run on.
pub(crate) struct Spawned<T> {
    claim: Claim<T>,
    native: Option<Box<thread::JoinHandle<()>>>,
    awaited: Option<Box<Awaited>>,
}

/// std's default, and its variable, which it too reads once and ignores if malformed.
static DEFAULT_STACK_SIZE: LazyLock<usize> = LazyLock::new(|| {
    env::var("RUST_MIN_STACK").ok().and_then(|bytes| bytes.parse().ok()).unwrap_or(2 << 20)
});

/// `start_runtime` is called first, unless the caller is a virtual thread or asks for an OS thread.
///
/// # Safety
/// Whatever `F` and `T` borrow must outlive the thread, and the returned value.
#[inline]
#[track_caller]
pub(crate) unsafe fn spawn<F, T>(
    options: Options,
    closure: F,
    start_runtime: fn() -> io::Result<()>,
) -> io::Result<Spawned<T>>
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    let Options { name, stack_size, platform, family, group } = options;
    if let Some(name) = name.as_deref().filter(|name| name.contains('\0')) {
        CString::new(name).expect("thread name may not contain interior null bytes");
    }
    if task::current::pointer().is_none() {
        // Gives the parent the lower id, so that `main` is 1 as on std.
        current::thread();
    }
    let place = Location::caller();
    let report = |error: &io::Error| events::failed(events::Notice::NoThread(place, error));
    let bytes = (!platform).then(|| stack_size.unwrap_or_else(|| *DEFAULT_STACK_SIZE));
    // No stack can be larger, and std says why in its own way.
    let virtual_stack = match bytes.filter(|&bytes| bytes <= isize::MAX as usize) {
        // Not by adapters, each of which would copy the result, and stall.
        Some(bytes) => match sched::prepare(bytes, start_runtime) {
            Ok(prepared) => prepared,
            Err(error) => return Err(as_pthread_create_would(error)).inspect_err(report),
        },
        None => None,
    };
    let id = virtual_stack.as_ref().map_or_else(|| header::take_ids(1), |stack| stack.id());
    let is_virtual = virtual_stack.is_some();
    let describe = |record: &mut Record| {
        record.name = name.as_deref().map(Into::into);
        record.cancel.join_family(family);
        record.spawned_at = Some(place);
    };
    if let Some(group) = &group {
        group.enter();
    }
    // SAFETY: the caller's promise.
    let (unstarted, claim) = unsafe { packet::allocate(id, is_virtual, describe, group, closure) };
    let native = match virtual_stack {
        Some(stack) => {
            // SAFETY: it has not started, and was made virtual.
            unsafe { sched::launch(unstarted.into_thread().0, stack, |_| ()) };
            None
        }
        None => Some(start_platform(unstarted, claim.thread(), stack_size).inspect_err(report)?),
    };
    Ok(Spawned { claim, native, awaited: None })
}

/// `pthread_create` reports a lack of memory as `EAGAIN`, and programs retry on that.
#[cold]
pub(super) fn as_pthread_create_would(error: io::Error) -> io::Error {
    #[cfg(virtual_threads)]
    if error.raw_os_error() == Some(libc::ENOMEM) {
        return io::Error::from_raw_os_error(libc::EAGAIN);
    }
    error
}

fn start_platform(
    unstarted: Unstarted,
    record: &Record,
    stack_size: Option<usize>,
) -> io::Result<Box<thread::JoinHandle<()>>> {
    let mut builder = thread::Builder::new();
    if let Some(name) = &record.name {
        builder = builder.name(name.to_string());
    }
    if let Some(bytes) = stack_size {
        builder = builder.stack_size(bytes);
    }
    let body = move || {
        let record = current::begin_platform(unstarted.into_thread());
        events::thread_started();
        // SAFETY: this is the thread that the record describes, and it runs once.
        unsafe { (record.as_ref().methods.run)(record) }
    };
    cfg_select! {
        virtual_threads => crate::sys::os_thread::insisting(|| builder.spawn(body)).map(Box::new),
        _ => builder.spawn(body).map(Box::new),
    }
}

impl<T> Spawned<T> {
    pub(crate) fn thread(&self) -> &ThreadRef {
        self.claim.thread()
    }

    /// Whether the closure has returned. Thread-local destructors may still be running.
    pub(crate) fn has_returned(&self) -> bool {
        self.claim.has_returned()
    }

    /// Detaches from the thread, and takes its result if the closure has returned.
    #[inline]
    pub(crate) fn into_result(mut self) -> Option<thread::Result<T>> {
        self.claim.take_result()
    }

    /// Takes the result, once the thread and its destructors have ended.
    pub(crate) fn poll(&mut self, context: &Context<'_>) -> Poll<thread::Result<T>> {
        let thread = self.claim.thread();
        if !thread.finished.is_set() {
            let awaited =
                self.awaited.get_or_insert_with(|| Box::new(Awaited::new(thread.clone())));
            awaited.wake_at_end(Some(context.waker().clone()));
            if !thread.finished.is_set() {
                return Poll::Pending;
            }
        }
        Poll::Ready(self.claim.take_result().expect("the handle was polled after it was ready"))
    }

    #[cfg(unix)]
    pub(crate) fn native(&self) -> Option<&thread::JoinHandle<()>> {
        self.native.as_deref()
    }

    /// Detaches from the result, but not from the OS thread, if there is one.
    #[cfg(unix)]
    pub(crate) fn into_native(self) -> Option<thread::JoinHandle<()>> {
        self.native.map(|native| *native)
    }

    /// The terms of a plain wait for this thread.
    pub(crate) fn wait_terms(&self) -> Wait {
        Wait::new(Reason::Join(self.thread().id.get()))
    }

    /// Waits until the thread and its destructors have ended.
    #[inline]
    pub(crate) fn wait(&mut self, wait: Wait) -> Wake {
        let thread = self.claim.thread();
        if thread.finished.is_set() {
            return Wake::Woken;
        }
        self.awaited = None;
        assert!(
            task::current::pointer() != Some(thread.as_raw()),
            "failed to join thread: Resource deadlock avoided (os error 35)"
        );
        if self.native.is_none() {
            sched::hasten_join(&thread.0, || thread.finished.is_set());
        }
        thread.finished.wait(wait)
    }

    /// Waits for the thread, whatever happens to the caller, and takes its result.
    #[inline]
    pub(crate) fn join(mut self) -> thread::Result<T> {
        let wait = self.wait_terms();
        // The kernel's join alone costs an OS thread one wake-up instead of two.
        if self.native.is_none() || can_unmount() {
            let _ = self.wait(wait);
        }
        if let Some(native) = self.native {
            let join = || registry::while_std_waits(wait, || native.join());
            sched::may_block(join).expect("the closure's panics are caught");
        }
        sched::note_join();
        self.claim.take_result().expect("threads should not terminate unexpectedly")
    }
}
