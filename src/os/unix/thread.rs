//! Unix's additions to threads, as in [`std::os::unix::thread`].

use std::os::unix::thread::JoinHandleExt as StdExt;
pub use std::os::unix::thread::*;
use std::thread;

use crate::rt::thread::record::ThreadRef;
use crate::thread::JoinHandle;

/// The `pthread_t` behind a join handle, be it vstd's or std's.
///
/// A virtual thread's is what its own `pthread_self` returns. A signal, a priority or an affinity that is
/// aimed at it [binds](crate::thread::bind) that thread.
pub trait JoinHandleExt {
    /// The id, with the handle keeping the right to join or detach.
    fn as_pthread_t(&self) -> RawPthread;

    /// The id, along with the duty to call `pthread_join` or `pthread_detach` on it.
    fn into_pthread_t(self) -> RawPthread;
}

impl<T> JoinHandleExt for JoinHandle<T> {
    fn as_pthread_t(&self) -> RawPthread {
        self.spawned
            .native()
            .map_or_else(|| id_of(self.spawned.thread(), false), StdExt::as_pthread_t)
    }

    fn into_pthread_t(self) -> RawPthread {
        let thread = self.spawned.thread().clone();
        self.spawned.into_native().map_or_else(|| id_of(&thread, true), StdExt::into_pthread_t)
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

#[cfg(virtual_threads)]
fn id_of(thread: &ThreadRef, is_joinable: bool) -> RawPthread {
    let pthread = crate::rt::inspect::capture::name(thread)
        .expect("there is memory for a thread's descriptor");
    if is_joinable {
        crate::per_thread::make_joinable(pthread, thread.clone());
    }
    pthread.id()
}

#[cfg(not(virtual_threads))]
fn id_of(_: &ThreadRef, _is_joinable: bool) -> RawPthread {
    unreachable!("no thread is virtual")
}
