//! A flag that is raised once, and those who want to hear of it.
//!
//! | `raised` | `listeners` | A newcomer |
//! |---|---|---|
//! | false | each belongs to its key | is stored |
//! | true | empty: the raiser took them all | is handed back |
//!
//! `raised` changes only under the lock, so every listener is either taken or handed back.

use std::mem;

use slab::Slab;

use crate::rt::task::lock::Lock;
use crate::sys::atomic::AtomicBool;
use crate::sys::atomic::Ordering::{Acquire, Release};

pub(crate) struct CancelToken<L> {
    raised: AtomicBool,
    listeners: Lock<Slab<L>>,
}

/// Keeps a listener on a [`CancelToken`].
pub(crate) struct Listening<'a, L> {
    token: &'a CancelToken<L>,
    key: usize,
}

impl<L> CancelToken<L> {
    pub(crate) fn new() -> CancelToken<L> {
        CancelToken { raised: AtomicBool::new(false), listeners: Lock::new(Slab::new()) }
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.raised.load(Acquire)
    }

    /// Hands the listener back if it is too late.
    pub(crate) fn listen(&self, listener: L) -> Result<Listening<'_, L>, L> {
        let mut listeners = self.listeners.lock();
        if self.is_raised() {
            return Err(listener);
        }
        Ok(Listening { token: self, key: listeners.insert(listener) })
    }

    /// Returns the listeners, whom the caller must tell.
    pub(crate) fn raise(&self) -> impl Iterator<Item = L> + use<L> {
        let mut listeners = self.listeners.lock();
        self.raised.store(true, Release);
        mem::take(&mut *listeners).into_iter().map(|(_, listener)| listener)
    }
}

impl<L> Drop for Listening<'_, L> {
    fn drop(&mut self) {
        if !self.token.is_raised() {
            // Bound, so that it is dropped after the lock has been released.
            let _listener = self.token.listeners.lock().try_remove(self.key);
        }
    }
}
