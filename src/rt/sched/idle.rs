//! Decides when queued work has to wake a carrier.
//!
//! | A carrier of the group is | Counted in | Leaves by |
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
//!
//! | A group's bit in [`SleepyGroups`] | Meaning | Changed by |
//! |---|---|---|
//! | clear | It has no sleeper, or one that has yet to look at the injector | that sleeper |
//! | set | It may have one | a waker that finds none, and then looks again |

use std::iter;

use crate::sys::atomic::Ordering::{Relaxed, SeqCst};
use crate::sys::atomic::{AtomicU64, AtomicUsize, fence};

pub(crate) struct Idle {
    sleepers: AtomicUsize,
    searchers: AtomicUsize,
}

impl Idle {
    pub(crate) fn new() -> Idle {
        Idle { sleepers: AtomicUsize::new(0), searchers: AtomicUsize::new(0) }
    }

    #[inline]
    pub(crate) fn sleepers(&self) -> usize {
        self.sleepers.load(SeqCst)
    }

    /// Whether the caller, having queued work, must wake a sleeper.
    #[inline]
    pub(crate) fn claim_wake(&self) -> bool {
        self.sleepers() != 0
            && self.searchers.load(SeqCst) == 0
            && self.searchers.compare_exchange(0, 1, SeqCst, Relaxed).is_ok()
    }

    /// Refuses if `limit` carriers are searching already.
    pub(crate) fn start_searching(&self, limit: usize) -> bool {
        let one_more = |searchers| (searchers < limit).then_some(searchers + 1);
        self.searchers.try_update(SeqCst, Relaxed, one_more).is_ok()
    }

    /// Afterwards the caller must see to any work that is left, since it was not announced.
    pub(crate) fn stop_searching(&self) {
        self.searchers.fetch_sub(1, SeqCst);
        fence(SeqCst);
    }

    /// Afterwards the caller must look at the injector once more before it sleeps.
    pub(crate) fn start_sleeping(&self) {
        self.sleepers.fetch_add(1, SeqCst);
        fence(SeqCst);
    }

    /// A wake-up may have been sent for the caller too late to reach it. So unless it has received
    /// one, it must afterwards see to the injector.
    pub(crate) fn stop_sleeping(&self) {
        self.sleepers.fetch_sub(1, SeqCst);
        fence(SeqCst);
    }
}

/// Finds a group with a sleeper, without a look at each.
pub(crate) struct SleepyGroups(AtomicU64);

impl SleepyGroups {
    pub(crate) fn new() -> SleepyGroups {
        SleepyGroups(AtomicU64::new(0))
    }

    /// Called after [`Idle::start_sleeping`], and before the last look at the injector.
    pub(crate) fn add(&self, group: usize) {
        if self.0.load(SeqCst) & 1 << group == 0 {
            self.0.fetch_or(1 << group, SeqCst);
            fence(SeqCst);
        }
    }

    #[inline(always)]
    pub(crate) fn may_have_any(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// The groups that may have a sleeper, the lowest first.
    pub(crate) fn candidates(&self) -> impl Iterator<Item = usize> {
        let mut bits = self.0.load(SeqCst);
        iter::from_fn(move || {
            let group = bits.lowest_one()?;
            bits &= bits - 1;
            Some(group as usize)
        })
    }

    /// The lowest, so that a light load stays in few groups. The caller must wake it: its bit may have
    /// been clear for a moment, and hidden it from another waker. Async-signal-safe.
    #[inline]
    pub(crate) fn find<'a>(&self, idle: impl Fn(usize) -> &'a Idle) -> Option<usize> {
        self.candidates().find(|&it| idle(it).sleepers() != 0 || !self.remove(it, idle(it)))
    }

    /// Fails if a carrier has gone to sleep meanwhile, trusting the bit.
    #[cold]
    fn remove(&self, group: usize, idle: &Idle) -> bool {
        self.0.fetch_and(!(1 << group), SeqCst);
        fence(SeqCst);
        idle.sleepers() == 0 || {
            self.add(group);
            false
        }
    }
}
