//! How a runnable thread lies in the scheduler's queues.

use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::injector::Linked;
use super::run_queue::Queued;
use crate::context;
use crate::rt::task::header::Task;
use crate::rt::task::runnable::Runnable;
use crate::rt::task::state::Stack;

impl Queued for Runnable {
    /// Only a thread that has not started is pulled ahead. A yield then writes nothing to the
    /// record, which another core may have prefetched along with its neighbours.
    #[inline]
    fn set_position(&mut self, position: u32) {
        if !matches!(self.machine().stack, Stack::Started(_)) {
            self.scheduling.position.store(position, Relaxed);
        }
    }

    #[inline]
    fn prefetch(&self) {
        context::prefetch_record(self.as_raw().addr().get());
    }

    #[inline]
    fn warm_up(&mut self) {
        let latest_wait = self.scheduling.link.load(Relaxed).addr();
        if let Stack::Started(context) = &self.machine().stack {
            context.prefetch(latest_wait);
        }
    }
}

// SAFETY: the thread's own reference travels with the node, and nothing else writes the link while
// the thread is in the injector.
unsafe impl Linked for Runnable {
    type Node = Task;

    fn link(node: &Task) -> &AtomicPtr<()> {
        &node.scheduling.link
    }

    fn into_node(self) -> NonNull<Task> {
        self.as_raw()
    }

    unsafe fn from_node(node: NonNull<Task>) -> Runnable {
        // SAFETY: the caller's promise.
        unsafe { Runnable::from_suspended(node) }
    }
}
