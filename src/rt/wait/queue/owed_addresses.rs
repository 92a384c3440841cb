//! Addresses that are owed a wake, by callers that could not lock their queue.
//!
//! Such a caller notes the address and then tries to settle it. Everyone who unlocks a queue tries
//! too. Settling begins with a `SeqCst` fence, so either the caller finds the lock free or its
//! holder sees the note.
//!
//! | A note | Meaning | Next |
//! |---|---|---|
//! | 0 | Free | an address, by whoever owes a wake |
//! | an address | Its waiters are to be woken | 0, by whoever has locked its queue, and wakes them |

use crate::sys::atomic::Ordering::{Relaxed, SeqCst};
use crate::sys::atomic::{AtomicUsize, const_fn, fence, let_others_run};

pub(crate) struct OwedAddresses<const N: usize> {
    notes: [AtomicUsize; N],
    /// Never less than the number of notes.
    count: AtomicUsize,
}

impl<const N: usize> OwedAddresses<N> {
    const_fn! {
        pub(crate) fn new(zeroes: [AtomicUsize; N]) -> Self {
            OwedAddresses { notes: zeroes, count: AtomicUsize::new(0) }
        }
    }

    /// To be followed by [`Self::settle`].
    pub(crate) fn add(&self, address: usize) {
        self.count.fetch_add(1, SeqCst);
        let claim = |note| (note == 0 || note == address).then_some(address);
        loop {
            match self.notes.iter().find_map(|note| note.try_update(SeqCst, SeqCst, claim).ok()) {
                Some(0) => return,
                Some(_) => break,
                None => let_others_run(),
            }
        }
        self.count.fetch_sub(1, SeqCst);
    }

    /// Calls `wake` with the queue of each noted address that can be locked.
    #[inline]
    pub(crate) fn settle<Q>(&self, try_lock: fn(usize) -> Option<Q>, wake: fn(Q)) {
        fence(SeqCst);
        if self.count.load(Relaxed) != 0 {
            self.settle_each(try_lock, wake);
        }
    }

    #[cold]
    fn settle_each<Q>(&self, try_lock: fn(usize) -> Option<Q>, wake: fn(Q)) {
        for note in &self.notes {
            let address = note.load(SeqCst);
            if address != 0
                && let Some(queue) = try_lock(address)
                && note.compare_exchange(address, 0, SeqCst, Relaxed).is_ok()
            {
                self.count.fetch_sub(1, SeqCst);
                wake(queue);
            }
        }
    }
}
