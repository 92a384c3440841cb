//! The queue for threads that become runnable away from any processor.
//!
//! It is a linked stack that is only ever emptied whole, so a push neither locks nor allocates,
//! and no node is read before it is owned.
//!
//! | `top` | Next |
//! |---|---|
//! | null | a node, by a push |
//! | a node, which links to the older ones | a newer node, by a push; null, by `take_all` |

use std::ptr::{self, NonNull};

use crate::runtime::atomic::AtomicPtr;
use crate::runtime::atomic::Ordering::{Acquire, Relaxed, SeqCst};

/// Sole ownership of a node with a link.
///
/// # Safety
/// A node stays valid from `into_node` to `from_node`, and nothing else uses its link meanwhile.
pub(super) unsafe trait Linked: Send {
    type Node;

    fn link(node: &Self::Node) -> &AtomicPtr<Self::Node>;

    fn into_node(self) -> NonNull<Self::Node>;

    /// # Safety
    /// `node` came from `into_node`, and is converted back only once.
    unsafe fn from_node(node: NonNull<Self::Node>) -> Self;
}

pub(super) struct Injector<T: Linked> {
    top: AtomicPtr<T::Node>,
}

impl<T: Linked> Injector<T> {
    pub(super) fn new() -> Injector<T> {
        Injector { top: AtomicPtr::new(ptr::null_mut()) }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.top.load(Relaxed).is_null()
    }

    /// Ends with a full fence, so that the caller then sees any carrier that missed this thread.
    pub(super) fn push(&self, thread: T) {
        let node = thread.into_node();
        let _ = self.top.try_update(SeqCst, Relaxed, |older| {
            // SAFETY: the node is still ours.
            T::link(unsafe { node.as_ref() }).store(older, Relaxed);
            Some(node.as_ptr())
        });
        crate::runtime::atomic::fence(SeqCst);
    }

    /// Appends every thread to `taken`, oldest first.
    pub(super) fn take_all(&self, taken: &mut Vec<T>) {
        let start = taken.len();
        let mut next = self.top.swap(ptr::null_mut(), Acquire);
        while let Some(node) = NonNull::new(next) {
            // SAFETY: the swap made the whole list ours, and each node is in it once.
            unsafe {
                next = T::link(node.as_ref()).load(Relaxed);
                taken.push(T::from_node(node));
            }
        }
        taken[start..].reverse();
    }
}
