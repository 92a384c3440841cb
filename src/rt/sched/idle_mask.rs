//! The signal mask of idle carriers, which take signals on behalf of the threads that are parked.
//!
//! It is that of the latest spawn from an OS thread. Once the scheduler is *deserted*, with no
//! virtual thread alive, it is *closed*: it blocks everything. So a signal that the program has
//! blocked in each of its threads does not kill it through a carrier.
//!
//! | The mask | Changed by | To |
//! |---|---|---|
//! | any | a spawn from an OS thread that wants another | that thread's |
//! | open | whoever finds the scheduler deserted | closed, and back if a spawn came meanwhile |
//!
//! Changes are made under a lock. A spawner counts itself and then reads the mask. A closer writes the
//! mask and then reads that count. So one of them sees the other.

use std::mem;

use crossbeam_utils::CachePadded;

use crate::rt::task::lock::Lock;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sys::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
use crate::sys::signal_mask::Mask;

pub(crate) struct IdleMask {
    /// A carrier that reads it late is waited for.
    current: CachePadded<AtomicU64>,
    /// Whether a virtual thread has spawned another since the mask was last closed.
    has_inner_spawns: AtomicBool,
    /// The threads that OS threads have spawned, and how many of those have ended.
    outside_spawns: CachePadded<AtomicU64>,
    outside_ends: CachePadded<AtomicU64>,
    /// The mask of the latest spawn from an OS thread.
    latest: CachePadded<Lock<Mask>>,
    /// How many carriers take signals.
    pub(crate) wearers: CachePadded<AtomicUsize>,
}

impl IdleMask {
    pub(crate) fn new() -> IdleMask {
        IdleMask {
            current: AtomicU64::new(Mask::ALL.0).into(),
            has_inner_spawns: AtomicBool::new(false),
            outside_spawns: AtomicU64::new(0).into(),
            outside_ends: AtomicU64::new(0).into(),
            latest: Lock::new(Mask::of_calling_thread()).into(),
            wearers: AtomicUsize::new(0).into(),
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Mask {
        Mask(self.current.load(Relaxed))
    }

    /// Keeps the mask from changing during `f`.
    pub(crate) fn with<R>(&self, f: impl FnOnce(Mask) -> R) -> R {
        let _latest = self.latest.lock();
        f(self.get())
    }

    pub(crate) fn outside_spawns(&self) -> u64 {
        self.outside_spawns.load(Relaxed)
    }

    /// Counts a thread that the calling OS thread is about to queue. Says whether carriers may wear
    /// another of the program's masks than this.
    pub(crate) fn note_outside_spawn(&self, mask: Mask) -> bool {
        self.outside_spawns.fetch_add(1, SeqCst);
        fence(SeqCst);
        self.get() != mask && {
            let mut latest = self.latest.lock();
            self.current.store(mask.0, Relaxed);
            mem::replace(&mut *latest, mask) != mask
        }
    }

    #[inline]
    pub(crate) fn note_outside_end(&self) {
        self.outside_ends.fetch_add(1, Release);
    }

    #[inline]
    pub(crate) fn note_inner_spawn(&self) {
        if !self.has_inner_spawns.load(Relaxed) {
            self.has_inner_spawns.store(true, Relaxed);
        }
    }

    /// Closes the mask if the scheduler is deserted, and says whether it is. `is_any_alive` has to ask
    /// every carrier, so it is called only if nothing else can tell.
    #[inline(never)]
    pub(crate) fn close_if_deserted(&self, is_any_alive: impl FnOnce() -> bool) -> bool {
        let ends = self.outside_ends.load(Acquire);
        let is_unchanged = || self.outside_spawns() == ends;
        is_unchanged()
            && self.with(|mask| {
                if mask == Mask::ALL || self.has_inner_spawns.load(Relaxed) && is_any_alive() {
                    return mask == Mask::ALL;
                }
                self.current.store(Mask::ALL.0, Relaxed);
                fence(SeqCst);
                let is_deserted = is_unchanged();
                if is_deserted {
                    self.has_inner_spawns.store(false, Relaxed);
                } else {
                    self.current.store(mask.0, Relaxed);
                }
                is_deserted
            })
    }
}
