//! The signal mask of idle carriers, which take signals on behalf of the threads that are parked.
//!
//! It blocks what every live virtual thread blocks, and so everything while there are none. A signal
//! that the program has blocked in each of its threads therefore does not kill it through a carrier.
//!
//! | The mask | Changed by | To |
//! |---|---|---|
//! | blocks a signal | a thread that arrives with that open | let it through |
//! | lets a signal through | a review that finds no thread with it open | block it, and back if one has arrived meanwhile |
//!
//! Changes are made under a lock. An arrival counts itself and then reads the mask. A review writes the
//! mask and then reads the counts. So one of them sees the other.
//!
//! Nearly all threads have the *usual* mask, and carriers count those among themselves.

use crossbeam_utils::CachePadded;

use crate::rt::task::lock::Lock;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sys::atomic::{AtomicU64, fence};
use crate::sys::signal_mask::Mask;

pub(crate) struct IdleMask<const KINDS: usize = { crate::rt::tuning::UNUSUAL_MASKS }> {
    /// A carrier that reads it late is waited for.
    current: CachePadded<AtomicU64>,
    pub(crate) usual: Mask,
    /// Filled in order, and never emptied.
    unusual: CachePadded<[Tally; KINDS]>,
    /// The threads that OS threads have spawned: with the usual mask, and with another.
    outside_spawns: CachePadded<[AtomicU64; 2]>,
    changing: CachePadded<Lock<()>>,
}

struct Tally {
    /// [`Mask::ALL`] while the tally is not in use.
    mask: AtomicU64,
    threads: AtomicU64,
}

impl<const KINDS: usize> IdleMask<KINDS> {
    pub(crate) fn new(usual: Mask) -> Self {
        let tally = |_| Tally { mask: AtomicU64::new(Mask::ALL.0), threads: AtomicU64::new(0) };
        IdleMask {
            current: AtomicU64::new(Mask::ALL.0).into(),
            usual,
            unusual: std::array::from_fn(tally).into(),
            outside_spawns: [0, 0].map(AtomicU64::new).into(),
            changing: Lock::new(()).into(),
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Mask {
        Mask(self.current.load(Relaxed))
    }

    /// Keeps the mask from changing during `f`.
    pub(crate) fn with<R>(&self, f: impl FnOnce(Mask) -> R) -> R {
        let _changing = self.changing.lock();
        f(self.get())
    }

    /// Whether a virtual thread can have `mask`. There is room for only so many.
    #[inline]
    pub(crate) fn admits(&self, mask: Mask) -> bool {
        mask == self.usual || self.tally(mask).is_some()
    }

    /// The signals that some virtual thread may have blocked.
    pub(crate) fn blocked_by_any(&self) -> Mask {
        let in_use = self.unusual.iter().filter(|it| it.threads.load(Relaxed) != 0);
        Mask(in_use.fold(self.usual.0, |all, it| all | it.mask.load(Relaxed)))
    }

    pub(crate) fn has_unusual(&self) -> bool {
        self.unusual[0].mask.load(Relaxed) != Mask::ALL.0
    }

    #[cold]
    fn tally(&self, mask: Mask) -> Option<&AtomicU64> {
        let claim = |own: u64| (own == Mask::ALL.0).then_some(mask.0);
        let is_its = |it: &&Tally| {
            it.mask.try_update(SeqCst, SeqCst, claim).err().is_none_or(|own| own == mask.0)
        };
        self.unusual.iter().find(is_its).map(|it| &it.threads)
    }

    /// Counts a thread that now has `mask`, which is admitted and not the usual one.
    #[cold]
    pub(crate) fn note_unusual_arrival(&self, mask: Mask) {
        self.tally(mask).inspect(|threads| _ = threads.fetch_add(1, SeqCst));
    }

    #[cold]
    pub(crate) fn note_unusual_departure(&self, mask: Mask) {
        self.tally(mask).inspect(|threads| _ = threads.fetch_sub(1, Release));
    }

    /// Counts a thread that the calling OS thread is about to queue.
    #[inline]
    pub(crate) fn note_outside_spawn(&self, mask: Mask) {
        self.outside_spawns[usize::from(mask != self.usual)].fetch_add(1, SeqCst);
        if mask != self.usual {
            self.note_unusual_arrival(mask);
        }
        self.open_for(mask);
    }

    pub(crate) fn outside_spawns(&self) -> u64 {
        self.outside_spawns.iter().map(|count| count.load(Relaxed)).sum()
    }

    pub(crate) fn usual_outside_spawns(&self) -> u64 {
        self.outside_spawns[0].load(Acquire)
    }

    /// Called once a thread with `mask` has been counted, unless a live thread has handed that down.
    #[inline]
    pub(crate) fn open_for(&self, mask: Mask) {
        fence(SeqCst);
        if self.get().blocks_more_than(mask) {
            self.with(|current| self.current.store(current.0 & mask.0, Relaxed));
        }
    }

    /// Blocks what no thread has open. `is_usual_in_use` asks every carrier.
    pub(crate) fn review(&self, is_usual_in_use: impl Fn() -> bool) {
        let common = || {
            let in_use = self.unusual.iter().filter(|it| it.threads.load(Acquire) != 0);
            let masks = in_use.map(|it| it.mask.load(Relaxed));
            masks.fold(if is_usual_in_use() { self.usual.0 } else { Mask::ALL.0 }, |a, b| a & b)
        };
        self.with(|current| {
            let wanted = current.0 | common();
            if wanted != current.0 {
                self.current.store(wanted, Relaxed);
                fence(SeqCst);
                self.current.store(wanted & (current.0 | common()), Relaxed);
            }
        });
    }
}
