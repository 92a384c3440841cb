//! Decides when queued work has to wake a carrier.
//!
//! | A carrier with a processor is | Counted in | Leaves by |
//! |---|---|---|
//! | working | neither | [`Idle::start_searching`], [`Idle::start_sleeping`] |
//! | searching | `searchers` | [`Idle::stop_searching`] |
//! | sleeping in the reactor, or on standby | `sleepers` | [`Idle::stop_sleeping`] |
//!
//! A wake-up that is on its way counts as a searcher, and whoever receives it takes that place. So
//! at most one is in flight, and none is sent while somebody is looking anyway.
//!
//! No injected thread is missed. The injector pushes, fences, and reads these counts. A carrier
//! changes a count, fences, and looks at the injector again. One of them sees the other.
//!
//! A push to a processor's own queue skips the fence. Its owner is awake and will get to it, and if
//! the owner is stuck, the monitor calls for help.

use crate::runtime::atomic::Ordering::{Relaxed, SeqCst};
use crate::runtime::atomic::{AtomicUsize, fence};

pub(super) struct Idle {
    sleepers: AtomicUsize,
    searchers: AtomicUsize,
}

impl Idle {
    pub(super) fn new() -> Idle {
        Idle { sleepers: AtomicUsize::new(0), searchers: AtomicUsize::new(0) }
    }

    #[inline]
    pub(super) fn sleepers(&self) -> usize {
        self.sleepers.load(SeqCst)
    }

    /// Whether the caller, having queued work, must wake a sleeper.
    #[inline]
    pub(super) fn claim_wake(&self) -> bool {
        self.sleepers() != 0
            && self.searchers.load(SeqCst) == 0
            && self.searchers.compare_exchange(0, 1, SeqCst, Relaxed).is_ok()
    }

    /// Refuses if `limit` carriers are searching already.
    pub(super) fn start_searching(&self, limit: usize) -> bool {
        let one_more = |searchers| (searchers < limit).then_some(searchers + 1);
        self.searchers.try_update(SeqCst, Relaxed, one_more).is_ok()
    }

    /// Afterwards the caller must see to any work that is left, since it was not announced.
    pub(super) fn stop_searching(&self) {
        self.searchers.fetch_sub(1, SeqCst);
        fence(SeqCst);
    }

    /// Afterwards the caller must look at the injector once more before it sleeps.
    pub(super) fn start_sleeping(&self) {
        self.sleepers.fetch_add(1, SeqCst);
        fence(SeqCst);
    }

    pub(super) fn stop_sleeping(&self) {
        self.sleepers.fetch_sub(1, SeqCst);
    }
}
