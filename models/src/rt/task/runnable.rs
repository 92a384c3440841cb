//! A thread as a pair of calls: as it first reaches a processor's queue, and as it runs.

use std::ptr::NonNull;

use crate::rt::sched::injector::Linked;
use crate::rt::sched::run_queue::Queued;
use crate::sys::atomic::AtomicPtr;

pub(crate) struct Runnable(Box<Node>);

pub(crate) struct Node {
    link: AtomicPtr<()>,
    on_arrival: Option<fn()>,
    body: fn(),
}

impl Runnable {
    pub(crate) fn new(on_arrival: fn(), body: fn()) -> Runnable {
        let link = AtomicPtr::new(std::ptr::null_mut());
        Runnable(Box::new(Node { link, on_arrival: Some(on_arrival), body }))
    }

    pub(crate) fn note_arrival(&mut self) {
        self.0.on_arrival.take().inspect(|call| call());
    }

    pub(crate) fn run(self) {
        (self.0.body)();
    }
}

impl Queued for Runnable {
    fn set_position(&mut self, _: u32) {}
}

// SAFETY: a leaked box stays valid, and only the injector uses the link.
unsafe impl Linked for Runnable {
    type Node = Node;

    fn link(node: &Node) -> &AtomicPtr<()> {
        &node.link
    }

    fn into_node(self) -> NonNull<Node> {
        NonNull::from(Box::leak(self.0))
    }

    unsafe fn from_node(node: NonNull<Node>) -> Runnable {
        // SAFETY: the caller's promise.
        Runnable(unsafe { Box::from_raw(node.as_ptr()) })
    }
}
