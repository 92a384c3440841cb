//! Each carrier's counters. Only the carrier writes them, with plain stores, and observers add
//! them up.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::time::{Duration, Instant};

use super::bell::Bell;
use super::scheduler;
use crate::runtime::record::Record;
use crate::runtime::{Lock, clock, survey};

#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub(super) fn add(&self, count: u64) {
        self.0.store(self.0.load(Relaxed) + count, Release);
    }

    fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

#[derive(Default)]
pub(super) struct Tally {
    mounted: AtomicPtr<Record>,
    mounts: Counter,
    /// Whether the carrier has one of the program's signal masks. A spare blocks everything.
    pub(super) wears_a_mask: AtomicBool,
    pub(super) spawns: Counter,
    pub(super) ends: Counter,
    pub(super) steals: Counter,
}

/// Sums over all carriers, past and present.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) spawns: u64,
    pub(crate) ends: u64,
    pub(crate) steals: u64,
    pub(crate) replacements: u64,
    pub(crate) pinned_time: Duration,
}

/// A carrier at one moment.
#[derive(Clone, Copy)]
pub(crate) struct CarrierView {
    pub(crate) id: usize,
    pub(crate) os_id: u32,
    /// Changes whenever the carrier mounts a thread, even the same one.
    pub(crate) mounts: u64,
    pub(crate) has_processor: bool,
    pub(super) wears_a_mask: bool,
    pub(super) mounted: Option<NonNull<Record>>,
}

// SAFETY: only a census follows the pointer, and only in a view that it took itself.
unsafe impl Send for CarrierView {}

impl CarrierView {
    pub(crate) fn is_busy(&self) -> bool {
        self.mounted.is_some()
    }

    /// Whether the same stay of the same thread goes on in a `later` list of [`carriers`].
    pub(crate) fn is_unchanged_in(&self, later: &[CarrierView]) -> bool {
        let index = later.binary_search_by_key(&self.id, |carrier| carrier.id);
        index.is_ok_and(|index| later[index].is_busy() && later[index].mounts == self.mounts)
    }
}

struct Entry {
    tally: NonNull<Tally>,
    os_id: u32,
    /// The mount during which the carrier lost its processor, and when.
    replaced: Option<(u64, Instant)>,
}

// SAFETY: a tally is all atomics.
unsafe impl Send for Entry {}

impl Entry {
    fn tally(&self) -> &Tally {
        // SAFETY: a `Listing` borrows the tally, and removes this entry when it is dropped.
        unsafe { self.tally.as_ref() }
    }

    fn is_busy(&self) -> bool {
        !self.tally().mounted.load(Relaxed).is_null()
    }

    fn pinned_for(&self) -> Duration {
        let is_current = |&(mounts, _): &(u64, Instant)| mounts == self.tally().mounts.get();
        self.replaced.filter(is_current).map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }
}

#[derive(Default)]
struct Ledger {
    carriers: BTreeMap<usize, Entry>,
    settled: Totals,
}

impl Ledger {
    fn totals(&self) -> Totals {
        let mut totals = self.settled;
        // Ends come first, so that each one's spawn is counted too.
        totals.ends += self.carriers.values().map(|entry| entry.tally().ends.get()).sum::<u64>();
        totals.spawns += SPAWNS_FROM_OUTSIDE.load(Relaxed);
        for entry in self.carriers.values() {
            totals.spawns += entry.tally().spawns.get();
            totals.steals += entry.tally().steals.get();
            if entry.is_busy() {
                totals.pinned_time += entry.pinned_for();
            }
        }
        totals
    }
}

static LEDGER: std::sync::LazyLock<Lock<Ledger>> = std::sync::LazyLock::new(Lock::default);

static SPAWNS_FROM_OUTSIDE: AtomicU64 = AtomicU64::new(0);

/// Rung by the monitor while carriers are busy.
static ACTIVITY: Bell = Bell::new();

/// Keeps a carrier on the ledger.
pub(super) struct Listing<'a>(usize, PhantomData<&'a Tally>);

impl Tally {
    pub(super) fn list(&self, carrier: usize) -> Listing<'_> {
        let os_id = survey::os_id().unwrap_or_default();
        let entry = Entry { tally: NonNull::from(self), os_id, replaced: None };
        LEDGER.lock().carriers.insert(carrier, entry);
        Listing(carrier, PhantomData)
    }

    #[inline(always)]
    pub(super) fn note_mount(&self, thread: NonNull<Record>) {
        self.mounts.add(1);
        self.mounted.store(thread.as_ptr(), Release);
    }

    /// Must precede the park, requeue or retirement of the thread that was mounted.
    #[inline(always)]
    pub(super) fn note_unmount(&self) {
        self.mounted.store(ptr::null_mut(), Relaxed);
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        let Ledger { carriers, settled } = &mut *LEDGER.lock();
        if let Some(entry) = carriers.remove(&self.0) {
            settled.spawns += entry.tally().spawns.get();
            settled.ends += entry.tally().ends.get();
            settled.steals += entry.tally().steals.get();
        }
    }
}

pub(super) fn note_spawn_from_outside() {
    SPAWNS_FROM_OUTSIDE.fetch_add(1, Relaxed);
}

/// `carrier` has lost its processor during `turn`.
pub(super) fn note_replacement(carrier: usize, turn: u64) {
    let Ledger { carriers, settled } = &mut *LEDGER.lock();
    if let Some(entry) = carriers.get_mut(&carrier).filter(|_| turn % 2 == 1) {
        settled.replacements += 1;
        entry.replaced = Some((entry.tally().mounts.get(), Instant::now()));
    }
}

/// `carrier` has noticed that its processor is gone.
pub(super) fn note_return(carrier: usize) {
    let Ledger { carriers, settled } = &mut *LEDGER.lock();
    if let Some(entry) = carriers.get_mut(&carrier) {
        settled.pinned_time += entry.pinned_for();
        entry.replaced = None;
    }
}

/// Called by the monitor before each tick.
pub(super) fn note_tick() {
    clock::wind();
    ACTIVITY.ring();
}

/// Blocks the one thread that watches for pinning until a carrier may be busy, unless `stay_up`.
pub(crate) fn await_activity(stay_up: impl FnOnce() -> bool) {
    ACTIVITY.has_rung();
    if !stay_up() {
        ACTIVITY.wait();
    }
}

/// Ends [`await_activity`].
pub(crate) fn interrupt_watcher() {
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    ACTIVITY.ring();
}

pub(crate) fn totals() -> Totals {
    scheduler().map_or_else(Totals::default, |_| LEDGER.lock().totals())
}

pub(super) fn is_any_thread_alive() -> bool {
    let ledger = LEDGER.lock();
    ledger.carriers.values().any(Entry::is_busy) || {
        let totals = ledger.totals();
        totals.spawns != totals.ends
    }
}

pub(super) fn is_any_mask_worn() -> bool {
    LEDGER.lock().carriers.values().any(|entry| entry.tally().wears_a_mask.load(Acquire))
}

/// The carriers, in order of their ids.
pub(crate) fn carriers() -> Vec<CarrierView> {
    let Some(scheduler) = scheduler() else { return Vec::new() };
    let mut owners: Vec<_> = scheduler.processors().map(|it| it.queue.owner()).collect();
    owners.sort_unstable();
    let view = |(&id, entry): (&usize, &Entry)| CarrierView {
        id,
        os_id: entry.os_id,
        mounted: NonNull::new(entry.tally().mounted.load(Acquire)),
        mounts: entry.tally().mounts.get(),
        wears_a_mask: entry.tally().wears_a_mask.load(Acquire),
        has_processor: owners.binary_search(&id).is_ok(),
    };
    LEDGER.lock().carriers.iter().map(view).collect()
}
