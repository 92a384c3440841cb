//! Waiters that are out of their queue, and those that wait in several queues at once.

use super::line::{Queue, lock};
use super::table;
use super::tree::{Request, Waiter, WaiterRef};
use crate::rt::wake::terms::Wait;
use crate::rt::wake::waker::Waker;

/// A waiter that is in no queue, and goes on waiting until this is dropped.
pub(crate) struct Held(WaiterRef);

impl Held {
    pub(crate) fn request(&self) -> Request {
        self.0.get().request
    }

    /// Tells the waiter that its request was carried out.
    pub(crate) fn grant(self) {
        self.0.get().granted.set(true);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        drop(self.0.get().waker.take());
    }
}

/// Blocks until what `give` was given has been dropped. Says whether `request` was granted.
pub(crate) fn lend(request: Request, terms: Wait, give: impl FnOnce(Held)) -> bool {
    let waiter = Waiter::new(0, request);
    let publish = |waker| {
        waiter.waker.set(Some(waker));
        // SAFETY: `block` does not return until the waker has been taken out of the waiter.
        give(Held(unsafe { WaiterRef::new(&waiter) }));
    };
    let _ = terms.block(publish, || None);
    waiter.granted.get()
}

/// A place in one queue, for a thread that does its waiting elsewhere.
pub(crate) struct Seat {
    address: usize,
    waiter: Waiter,
}

impl Seat {
    pub(crate) fn new(address: usize, request: Request) -> Seat {
        Seat { address, waiter: Waiter::new(table::find(address).1, request) }
    }

    /// The waker, if the seat is still in its queue.
    pub(crate) fn withdraw(&self) -> Option<Waker> {
        // SAFETY: the tree keeps no reference to a waiter that it has removed.
        let is_removed = lock(self.address).tree.remove(unsafe { WaiterRef::new(&self.waiter) });
        is_removed.then(|| self.waiter.waker.take())?
    }

    /// Whether it left others in the queue.
    ///
    /// # Safety
    /// Its waker, if it had one, has fired or been withdrawn.
    pub(crate) unsafe fn left_others(&self) -> bool {
        self.waiter.others_remain.get()
    }
}

impl Queue {
    /// # Safety
    /// `seat` is new, and for this queue. It stays where it is until `waker` has fired or been withdrawn.
    pub(crate) unsafe fn seat(&mut self, seat: &Seat, waker: Waker) {
        seat.waiter.waker.set(Some(waker));
        // SAFETY: the caller's promise.
        self.tree.insert(unsafe { WaiterRef::new(&seat.waiter) }, false);
    }

    pub(crate) fn take_first(&mut self) -> Option<Held> {
        self.tree.first(self.key).inspect(|&first| _ = self.tree.remove(first)).map(Held)
    }
}
