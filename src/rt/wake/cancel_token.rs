//! A flag that is raised once, and those who want to hear of it.
//!
//! Listeners go in one list until there have been many, and from then on in a shard for their
//! carrier. So a small family allocates nothing, and a large one has no lock that all cores share.
//!
//! | `raised` | `shards` | A newcomer |
//! |---|---|---|
//! | false | null | is stored in `first`, and makes the shards if it is due to |
//! | false | made | is stored in its carrier's shard |
//! | true | final | is handed back |
//!
//! Both change only under the lock of `first`. A newcomer reads `raised` under its list's lock, and
//! the raiser empties each list afterwards, so every listener is either taken or handed back.

use std::{mem, ptr};

use slab::Slab;

use crate::rt::sched::current_carrier;
use crate::rt::task::lock::Lock;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicBool, AtomicPtr};

/// More `SHARDS` put fewer carriers on each lock, and each takes 128 bytes and a visit by the raiser.
/// They are made `AFTER` so many listeners, which spreads their cost.
pub(crate) struct CancelToken<L, const SHARDS: usize = 64, const AFTER: usize = 64> {
    raised: AtomicBool,
    first: Lock<List<L>>,
    /// Null, or a box.
    shards: AtomicPtr<[Shard<L>; SHARDS]>,
}

struct List<L> {
    listeners: Slab<L>,
    arrivals: usize,
}

#[repr(align(128))]
struct Shard<L>(Lock<List<L>>);

/// Keeps a listener on a [`CancelToken`].
pub(crate) struct Listening<'a, L> {
    raised: &'a AtomicBool,
    list: &'a Lock<List<L>>,
    key: usize,
}

impl<L> List<L> {
    fn new() -> Lock<List<L>> {
        Lock::new(List { listeners: Slab::new(), arrivals: 0 })
    }
}

impl<L, const SHARDS: usize, const AFTER: usize> CancelToken<L, SHARDS, AFTER> {
    pub(crate) fn new() -> Self {
        let shards = AtomicPtr::new(ptr::null_mut());
        CancelToken { raised: AtomicBool::new(false), first: List::new(), shards }
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.raised.load(Acquire)
    }

    /// Hands the listener back if it is too late.
    pub(crate) fn listen(&self, listener: L) -> Result<Listening<'_, L>, L> {
        let own = || current_carrier().unwrap_or(0) % SHARDS;
        let list = self.shards().map_or(&self.first, |shards| &shards[own()].0);
        let mut locked = list.lock();
        if self.is_raised() {
            return Err(listener);
        }
        if ptr::eq(list, &self.first) {
            locked.arrivals += 1;
            if locked.arrivals == AFTER {
                self.make_shards();
            }
        }
        Ok(Listening { raised: &self.raised, list, key: locked.listeners.insert(listener) })
    }

    /// Returns the listeners, whom the caller must tell.
    pub(crate) fn raise(&self) -> impl Iterator<Item = L> + use<L, SHARDS, AFTER> {
        let mut locked = self.first.lock();
        self.raised.store(true, Release);
        let first = mem::take(&mut locked.listeners);
        drop(locked);
        let take = |shard: &Shard<L>| mem::take(&mut shard.0.lock().listeners);
        let rest: Vec<_> = self.shards().into_iter().flatten().map(take).collect();
        first.into_iter().chain(rest.into_iter().flatten()).map(|(_, listener)| listener)
    }

    fn shards(&self) -> Option<&[Shard<L>; SHARDS]> {
        // SAFETY: the box lives as long as the token.
        unsafe { self.shards.load(Acquire).as_ref() }
    }

    #[cold]
    #[inline(never)]
    fn make_shards(&self) {
        // Not by way of an array, which would take pages of the caller's stack.
        let shards: Box<[_]> = (0..SHARDS).map(|_| Shard::<L>(List::new())).collect();
        self.shards.store(Box::into_raw(shards).cast(), Release);
    }
}

impl<L, const SHARDS: usize, const AFTER: usize> Drop for CancelToken<L, SHARDS, AFTER> {
    fn drop(&mut self) {
        let shards = self.shards.load(Relaxed);
        if !shards.is_null() {
            // SAFETY: it is a box of that many shards, and nothing borrows the token.
            drop(unsafe { Box::from_raw(shards) });
        }
    }
}

impl<L> Drop for Listening<'_, L> {
    fn drop(&mut self) {
        if !self.raised.load(Acquire) {
            // Bound, so that it is dropped after the lock has been released.
            let _listener = self.list.lock().listeners.try_remove(self.key);
        }
    }
}
