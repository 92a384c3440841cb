//! Unix's additions to threads, as in [`std::os::unix::thread`].

use std::os::unix::thread::JoinHandleExt as StdExt;
pub use std::os::unix::thread::*;
use std::sync::LazyLock;
use std::thread;

use crate::rt::pinned;
use crate::rt::sched::{note_join, with_signals_blocked};
use crate::thread::JoinHandle;

/// The `pthread_t` behind a join handle, be it vstd's or std's.
///
/// A virtual thread has no OS thread of its own, so these give the id of a stand-in that runs no
/// code of yours and takes no signal. It is safe to pass to any pthread function. To aim a signal,
/// a priority or an affinity at a thread, spawn it with `Builder::platform`.
pub trait JoinHandleExt {
    /// The id, with the handle keeping the right to join or detach.
    fn as_pthread_t(&self) -> RawPthread;

    /// The id, along with the duty to call `pthread_join` or `pthread_detach` on it. The first of
    /// those waits for the thread, even a virtual one.
    fn into_pthread_t(self) -> RawPthread;
}

impl<T> JoinHandleExt for JoinHandle<T> {
    fn as_pthread_t(&self) -> RawPthread {
        static SHARED: LazyLock<thread::JoinHandle<()>> = LazyLock::new(|| {
            stand_in(|| {
                loop {
                    thread::park();
                }
            })
        });
        StdExt::as_pthread_t(
            self.spawned.native().unwrap_or_else(|| pinned(|| LazyLock::force(&SHARED))),
        )
    }

    fn into_pthread_t(self) -> RawPthread {
        let (thread, end) = (self.spawned.thread().clone(), self.spawned.wait_terms());
        let wait_for_end = move || {
            let _ = thread.finished.wait(end);
            note_join();
        };
        StdExt::into_pthread_t(self.spawned.into_native().unwrap_or_else(|| stand_in(wait_for_end)))
    }
}

impl<T> JoinHandleExt for thread::JoinHandle<T> {
    fn as_pthread_t(&self) -> RawPthread {
        StdExt::as_pthread_t(self)
    }

    fn into_pthread_t(self) -> RawPthread {
        StdExt::into_pthread_t(self)
    }
}

fn stand_in(body: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    let builder = thread::Builder::new().name("vstd-stand-in".to_owned());
    pinned(|| with_signals_blocked(|| builder.spawn(body))).expect("failed to spawn thread")
}
