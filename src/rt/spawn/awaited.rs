//! Tells an async task of a thread's end.

use std::ptr::NonNull;
use std::sync::Arc;
use std::task;

use crate::rt::sched;
use crate::rt::task::lock::Lock;
use crate::rt::task::parker::Relay;
use crate::rt::thread::record::ThreadRef;
use crate::rt::wake::waker::Waker;

#[repr(C)]
struct Shared {
    relay: Relay,
    latest: Lock<Option<task::Waker>>,
}

/// Takes the place of a thread's joiner, until it is dropped.
pub(super) struct Awaited {
    thread: ThreadRef,
    shared: Arc<Shared>,
}

unsafe fn pass_on(relay: NonNull<Relay>) {
    // SAFETY: the waker owned this reference.
    let latest = unsafe { Arc::from_raw(relay.cast::<Shared>().as_ptr()) }.latest.lock().take();
    latest.into_iter().for_each(wake_with_live_locals);
}

/// An executor's code may use thread-locals, and those of a thread that has ended are gone.
fn wake_with_live_locals(waker: task::Waker) {
    #[cfg(virtual_threads)]
    if crate::context::pthread::Pthread::current().is_some() || crate::rt::task::pin::is_pinned() {
        // SAFETY: a carrier's own code is pinned, so nothing suspends.
        return unsafe { crate::context::as_carrier(|| waker.wake()) };
    }
    let theirs = waker.clone();
    if sched::start_os_thread("vstd-waker".into(), || theirs.wake()).is_err() {
        waker.wake();
    }
}

impl Awaited {
    pub(super) fn new(thread: ThreadRef) -> Awaited {
        let shared = Arc::new(Shared { relay: Relay::new(pass_on), latest: Lock::new(None) });
        let relay =
            NonNull::new(Arc::into_raw(shared.clone()).cast_mut()).expect("it is allocated");
        // SAFETY: the waker has a reference of its own, and the relay comes first.
        thread.finished.publish(unsafe { Waker::new(relay.cast()) });
        Awaited { thread, shared }
    }

    /// Has `waker` woken, unless the thread is seen to have ended after this.
    pub(super) fn wake_at_end(&self, waker: Option<task::Waker>) {
        let former = std::mem::replace(&mut *self.shared.latest.lock(), waker);
        drop(former);
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        self.wake_at_end(None);
        drop(self.thread.finished.withdraw());
    }
}
