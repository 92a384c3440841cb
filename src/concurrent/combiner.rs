//! Applies items to a state one at a time, with no lock, and without making any thread wait.
//!
//! Whoever finds the state idle becomes its *holder*, and also applies what others leave meanwhile.
//!
//! | `head` | Meaning | Next |
//! |---|---|---|
//! | null | Nobody holds the state | `HELD`, by a newcomer, who then does |
//! | `HELD` | It is held, and no item waits | a node, by a newcomer; null, by the holder as it leaves |
//! | a node | It is held. This is the newest of a list of items, which ends in `HELD` | a newer node, by a newcomer; `HELD`, by the holder, who takes the list |

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr;

use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicPtr, UnsafeCell};

pub(crate) struct Combiner<S, T> {
    head: AtomicPtr<Node<T>>,
    state: UnsafeCell<Option<S>>,
}

struct Node<T> {
    item: T,
    older: *mut Node<T>,
}

// SAFETY: it owns the state and the items.
unsafe impl<S: Send, T: Send> Send for Combiner<S, T> {}
// SAFETY: the state and each item are only ever used by one thread at a time.
unsafe impl<S: Send, T: Send> Sync for Combiner<S, T> {}
// Nothing unwinds while the state is held.
impl<S, T> UnwindSafe for Combiner<S, T> {}
impl<S, T> RefUnwindSafe for Combiner<S, T> {}

impl<S, T> Combiner<S, T> {
    const HELD: *mut Node<T> = ptr::without_provenance_mut(1);

    pub(crate) fn new(state: S) -> Combiner<S, T> {
        Combiner { head: AtomicPtr::new(ptr::null_mut()), state: UnsafeCell::new(Some(state)) }
    }

    /// Has `apply` called with `item`, here or by the holder, in the order of arrival. It may
    /// block, but must not unwind.
    pub(crate) fn submit(&self, item: T, apply: impl Fn(&mut S, T)) {
        let Some(item) = self.hold_or_leave(item) else { return };
        let apply = |item| {
            // SAFETY: this thread is the holder.
            let state = |state: *mut Option<S>| unsafe { &mut *state }.as_mut();
            self.state.with_mut(|it| apply(state(it).expect("a taken state stays held"), item));
        };
        apply(item);
        let mut items = Vec::new();
        while self.head.compare_exchange(Self::HELD, ptr::null_mut(), Release, Relaxed).is_err() {
            let mut next = self.head.swap(Self::HELD, Acquire);
            while next != Self::HELD {
                // SAFETY: each node was a box, and the swap made the whole list ours.
                let node = unsafe { Box::from_raw(next) };
                next = node.older;
                items.push(node.item);
            }
            items.drain(..).rev().for_each(apply);
        }
    }

    /// Takes the state, once every call to `submit` has returned.
    pub(crate) fn take_state(&self) -> S {
        assert!(self.try_hold(), "the state is in use");
        // SAFETY: this thread is the holder, for good.
        self.state
            .with_mut(|state| unsafe { &mut *state }.take())
            .expect("a taken state stays held")
    }

    fn try_hold(&self) -> bool {
        self.head.compare_exchange(ptr::null_mut(), Self::HELD, Acquire, Relaxed).is_ok()
    }

    /// Hands `item` back if the caller has become the holder.
    fn hold_or_leave(&self, item: T) -> Option<T> {
        if self.try_hold() {
            return Some(item);
        }
        let node = Box::into_raw(Box::new(Node { item, older: ptr::null_mut() }));
        let hold_or_push = |older: *mut Node<T>| {
            // SAFETY: the node is ours until an exchange has stored it.
            unsafe { (*node).older = older };
            Some(if older.is_null() { Self::HELD } else { node })
        };
        let was_idle = self.head.try_update(AcqRel, Relaxed, hold_or_push) == Ok(ptr::null_mut());
        // SAFETY: the node was not stored, so it is still our box.
        was_idle.then(|| unsafe { Box::from_raw(node) }.item)
    }
}
