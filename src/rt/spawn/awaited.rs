//! Tells an async task of a thread's end.

use std::ptr::NonNull;
use std::sync::Arc;
use std::task;

use crate::rt::task::lock::Lock;
use crate::rt::task::parker::Relay;
use crate::rt::task::pin::pinned;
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
    // The thread has ended, and may no longer unmount.
    pinned(|| latest.map(task::Waker::wake));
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
