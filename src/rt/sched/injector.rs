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

use crate::sys::atomic::AtomicPtr;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, SeqCst};

/// Sole ownership of a node with a link.
///
/// # Safety
/// A node stays valid from `into_node` to `from_node`, and nothing else uses its link meanwhile.
pub(crate) unsafe trait Linked: Send {
    type Node;

    fn link(node: &Self::Node) -> &AtomicPtr<()>;

    fn into_node(self) -> NonNull<Self::Node>;

    /// # Safety
    /// `node` came from `into_node`, and is converted back only once.
    unsafe fn from_node(node: NonNull<Self::Node>) -> Self;
}

pub(crate) struct Injector<T: Linked> {
    top: AtomicPtr<T::Node>,
}

impl<T: Linked> Injector<T> {
    pub(crate) fn new() -> Injector<T> {
        Injector { top: AtomicPtr::new(ptr::null_mut()) }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.top.load(Relaxed).is_null()
    }

    /// Where a debugger finds the newest node.
    pub(crate) fn address(&self) -> usize {
        (&raw const self.top).addr()
    }

    /// Ends with a full fence, so that the caller then sees any carrier that missed this thread.
    pub(crate) fn push(&self, thread: T) {
        let node = thread.into_node();
        let _ = self.top.try_update(SeqCst, Relaxed, |older| {
            // SAFETY: the node is still ours.
            T::link(unsafe { node.as_ref() }).store(older.cast(), Relaxed);
            Some(node.as_ptr())
        });
        crate::sys::atomic::fence(SeqCst);
    }

    /// Appends every thread to `taken`, oldest first.
    pub(crate) fn take_all(&self, taken: &mut Vec<T>) {
        let start = taken.len();
        let mut next = self.top.swap(ptr::null_mut(), Acquire);
        while let Some(node) = NonNull::new(next) {
            // SAFETY: the swap made the whole list ours, and each node is in it once.
            unsafe {
                next = T::link(node.as_ref()).load(Relaxed).cast();
                taken.push(T::from_node(node));
            }
        }
        taken[start..].reverse();
    }
}
