//! Waiting on an address, and waking those that do.
//!
//! A waiter checks its condition under the queue's lock. So a thread that changes the condition
//! and then locks the queue either finds the waiter there, or has been seen by it.
//!
//! As with a futex, a late wake meant for an object that has been freed can reach the next user of
//! its address. [`Outcome::Woken`] therefore proves nothing, whereas [`Outcome::Granted`] does.

use super::table;
use super::tree::{Key, Request, Tree, Waiter, WaiterRef};
use crate::rt::task::lock::LockGuard;
use crate::rt::wake::terms::{Wait, Wake};

/// How a thread joins a queue.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) request: Request,
    /// For a thread that was woken in vain, and keeps its turn.
    pub(crate) at_front: bool,
}

/// How a wait on an address ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Outcome {
    /// The condition no longer held, so the thread did not wait.
    Refused,
    /// The thread should look again. `others_remain` says whether it left any behind in the queue.
    Woken {
        others_remain: bool,
    },
    /// The waker has carried out the thread's [`Request`].
    Granted,
    TimedOut,
    /// By a cancellation or a signal, whichever the terms allow.
    Cancelled,
}

/// The locked queue of one address. Threads are woken when it is dropped, after the unlock.
pub(crate) struct Queue {
    pub(super) key: Key,
    pub(super) tree: LockGuard<'static, Tree>,
    dismissed: Dismissed,
    _owed: Settle,
}

/// Locks the queue of `address`. Hold one at a time, since two addresses may share a lock.
#[inline(always)]
pub(crate) fn lock(address: usize) -> Queue {
    let (bucket, key) = table::find(address);
    Queue::new(key, table::lock(bucket))
}

/// An address in the middle of the address space, where no object can be.
#[cfg(intercept)]
pub(crate) fn key_of_number(number: u64) -> usize {
    1 << 62 | number as usize & ((1 << 61) - 1)
}

#[cfg(intercept)]
fn try_lock(address: usize) -> Option<Queue> {
    let (bucket, key) = table::find(address);
    Some(Queue::new(key, bucket.try_lock()?))
}

/// Wakes the first `limit` threads that wait on `address`, and says how many there were.
#[inline(never)]
pub(crate) fn wake(address: usize, limit: usize) -> usize {
    lock(address).wake(limit)
}

#[cfg(intercept)]
static OWED: super::owed_addresses::OwedAddresses<64> = super::owed_addresses::OwedAddresses::new(
    [const { crate::sys::atomic::AtomicUsize::new(0) }; _],
);

/// Like [`wake`], for a caller that may hold the queue's lock: a signal handler, or an allocator called
/// from inside the runtime. If the queue is busy, *all* its threads are woken a moment later, and none
/// is counted. Only `intercept` has such callers.
#[cfg(intercept)]
pub(crate) fn wake_without_waiting(address: usize, limit: usize) -> usize {
    let mut woken = 0;
    let wake = || try_lock(address).map(|mut queue| woken = queue.wake(limit)).is_some();
    if !crate::sys::atomic::spin_until(wake) {
        OWED.add(address);
        drop(Settle);
    }
    woken
}

/// Makes the wakes that are owed when it is dropped, which must follow every unlock.
struct Settle;

impl Drop for Settle {
    #[inline]
    fn drop(&mut self) {
        #[cfg(intercept)]
        OWED.settle(try_lock, |mut queue| _ = queue.wake(usize::MAX));
    }
}

/// Waits at the back of the queue of `address`, if `should_wait` agrees under the queue's lock.
#[inline]
pub(crate) fn wait(address: usize, terms: Wait, should_wait: impl FnOnce() -> bool) -> Outcome {
    let entry = Entry { request: Request::Nothing, at_front: false };
    wait_as(address, entry, terms, |_| should_wait())
}

/// Like [`wait`], with a say in how the thread is queued. `should_wait` runs exactly once, even if
/// the deadline has passed or the thread is cancelled, and must not panic.
#[inline]
pub(crate) fn wait_as(
    address: usize,
    entry: Entry,
    terms: Wait,
    should_wait: impl FnOnce(&mut Queue) -> bool,
) -> Outcome {
    let waiter = Waiter::new(table::find(address).1, entry.request);
    // SAFETY: the waiter is known to others only while it holds the waker, and `block` does not
    // return until that has been taken out of it.
    let waiter_ref = unsafe { WaiterRef::new(&waiter) };
    let mut waited = false;
    let publish = |waker| {
        let mut queue = lock(address);
        waited = should_wait(&mut queue);
        if waited {
            waiter.waker.set(Some(waker));
            queue.tree.insert(waiter_ref, entry.at_front);
        }
    };
    let withdraw = || lock(address).tree.remove(waiter_ref).then(|| waiter.waker.take())?;
    match terms.block(publish, withdraw) {
        Wake::Woken if !waited => Outcome::Refused,
        Wake::Woken if waiter.granted.get() => Outcome::Granted,
        Wake::Woken => Outcome::Woken { others_remain: waiter.others_remain.get() },
        Wake::TimedOut => Outcome::TimedOut,
        Wake::Cancelled | Wake::Interrupted => Outcome::Cancelled,
    }
}

impl Queue {
    #[inline]
    fn new(key: Key, tree: LockGuard<'static, Tree>) -> Queue {
        Queue { key, tree, dismissed: Dismissed::default(), _owed: Settle }
    }

    /// The request of the first waiter, or `None` if there is no waiter.
    #[inline]
    pub(crate) fn first(&self) -> Option<Request> {
        self.tree.first(self.key).map(|first| first.get().request)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first().is_none()
    }

    /// For a line that is served one by one: gets ready for the waiter that is now the first.
    #[inline]
    pub(crate) fn unlock_and_prefetch(self) {
        let prefetch = self.tree.prefetcher(self.key);
        drop(self);
        if let Some(prefetch) = prefetch {
            prefetch();
        }
    }

    /// Wakes the first `limit` waiters, and says how many there were.
    #[inline]
    pub(crate) fn wake(&mut self, limit: usize) -> usize {
        if limit == usize::MAX {
            return self.dismiss_all(false);
        }
        (0..limit).take_while(|_| self.dismiss_first(false)).count()
    }

    /// Like [`dismiss_first`](Self::dismiss_first) for each waiter. Says how many there were.
    pub(crate) fn dismiss_all(&mut self, granted: bool) -> usize {
        let mut count = 0;
        let dismiss = |waiter: &Waiter| {
            waiter.granted.set(granted);
            count += 1;
        };
        if let Some((first, last)) = self.tree.remove_all(self.key, dismiss) {
            self.dismissed.append(first, last);
        }
        count
    }

    /// Wakes the first waiter, if there is one, and tells it whether its request was carried out.
    #[inline]
    pub(crate) fn dismiss_first(&mut self, granted: bool) -> bool {
        let Some(first) = self.tree.first(self.key) else { return false };
        self.tree.remove(first);
        first.get().granted.set(granted);
        self.dismissed.append(first, first);
        true
    }
}

/// Waiters that have left their queue, and are woken in order when this is dropped.
#[derive(Default)]
struct Dismissed {
    first: Option<WaiterRef>,
    last: Option<WaiterRef>,
}

impl Dismissed {
    #[inline]
    fn append(&mut self, first: WaiterRef, last: WaiterRef) {
        last.get().next.set(None);
        match self.last.replace(last) {
            Some(before) => before.get().next.set(Some(first)),
            None => self.first = Some(first),
        }
    }
}

impl Drop for Dismissed {
    #[inline]
    fn drop(&mut self) {
        while let Some(waiter) = self.first {
            self.first = waiter.get().next.get();
            // The waiter may be gone as soon as this fires.
            drop(waiter.get().waker.take());
        }
    }
}
