//! Lets threads wait for an object to change, with no memory of the object's.
//!
//! A waiter counts itself, notes `changes`, looks at the object, and waits only while `changes` is
//! as it noted. Whoever has changed the object then reads `watchers`. Each has a full barrier in
//! between, so the waiter sees the change or is seen.
//!
//! | `watchers` | An announcement |
//! |---|---|
//! | 0 | Does nothing: whoever waits from now on sees the object as it is |
//! | more | Adds one to `changes`, and goes on to the wait queue |

use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sys::atomic::{AtomicU32, const_fn, fence};

/// Stands for all the objects that hash to it.
pub(crate) struct EventCount {
    watchers: AtomicU32,
    changes: AtomicU32,
}

pub(crate) struct Watch<'a>(&'a EventCount);

impl EventCount {
    const_fn! {
        pub(crate) fn new() -> EventCount {
            EventCount { watchers: AtomicU32::new(0), changes: AtomicU32::new(0) }
        }
    }

    #[inline]
    pub(crate) fn watch(&self) -> Watch<'_> {
        self.watchers.fetch_add(1, Relaxed);
        fence(SeqCst);
        Watch(self)
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.watchers.load(Relaxed) != 0
    }

    /// Says whether there may be a thread to wake. A full barrier has followed the change.
    #[inline]
    pub(crate) fn announce(&self) -> bool {
        self.is_watched() && {
            self.changes.fetch_add(1, Release);
            true
        }
    }
}

impl Watch<'_> {
    #[inline]
    pub(crate) fn changes(&self) -> u32 {
        self.0.changes.load(Acquire)
    }
}

impl Drop for Watch<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.watchers.fetch_sub(1, Relaxed);
    }
}
