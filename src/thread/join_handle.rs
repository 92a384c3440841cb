//! Waiting for a thread's result.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Result;
use super::identity::Thread;
use crate::rt::spawn::handle::Spawned;
use crate::rt::{Wake, cancel};

/// The right to join a thread. Dropping it lets the thread run on, detached.
pub struct JoinHandle<T> {
    pub(crate) spawned: Spawned<T>,
    /// Gives the handle std's auto traits and drop check.
    result: PhantomData<Arc<UnsafeCell<T>>>,
}

// SAFETY: every way to spawn requires `T: Send`.
unsafe impl<T> Send for JoinHandle<T> {}
// SAFETY: a shared handle gives no access to the result.
unsafe impl<T> Sync for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    #[inline]
    pub(super) fn new(spawned: Spawned<T>) -> JoinHandle<T> {
        JoinHandle { spawned, result: PhantomData }
    }

    /// The thread that this handle can join.
    #[must_use]
    pub fn thread(&self) -> &Thread {
        Thread::from_ref(self.spawned.thread())
    }

    /// Waits until the thread and its thread-local destructors have ended. Returns its result, or
    /// the payload with which it panicked.
    ///
    /// If the caller is cancelled meanwhile it unwinds, and the thread runs on.
    #[inline]
    pub fn join(mut self) -> Result<T> {
        if cancel::is_cancellable()
            && self.spawned.wait(self.spawned.wait_terms().unwinding()) == Wake::Cancelled
        {
            cancel::unwind();
        }
        self.spawned.join().inspect_err(|payload| {
            // A scoped thread that was cancelled along with the caller has not failed.
            if payload.is::<cancel::Cancelled>() {
                cancel::unwind_if_cancelled();
            }
        })
    }

    /// Whether the thread's closure has returned or panicked, so that `join` will be quick.
    pub fn is_finished(&self) -> bool {
        self.spawned.has_returned()
    }
}

/// Awaiting the handle gives what [`join`](JoinHandle::join) would, on any executor, and holds up none of
/// its threads. std's handle is no future.
impl<T> Future for JoinHandle<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.spawned.poll(context)
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
