//! Each carrier's counters. Only the carrier writes them, with plain stores, and observers add
//! them up.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::time::{Duration, Instant};

use crate::rt::task::cost::Cost;
use crate::rt::task::header::Task;
use crate::rt::task::lock::Lock;

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub(crate) fn add(&self, count: u64) {
        self.0.store(self.0.load(Relaxed) + count, Release);
    }

    fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

#[derive(Default)]
pub(crate) struct Metrics {
    mounted: AtomicPtr<Task>,
    mounts: Counter,
    /// Whether the carrier has one of the program's signal masks. A spare blocks everything.
    pub(crate) wears_a_mask: AtomicBool,
    pub(crate) spawns: Counter,
    pub(crate) ends: Counter,
    pub(crate) steals: Counter,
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
    pub(crate) wears_a_mask: bool,
    pub(crate) mounted: Option<NonNull<Task>>,
}

// SAFETY: only a census follows the pointer, and only in a view that it took itself.
unsafe impl Send for CarrierView {}

impl CarrierView {
    pub(crate) fn is_busy(&self) -> bool {
        self.mounted.is_some()
    }

    /// Whether the same stay of the same thread goes on in a `later` list of carriers.
    pub(crate) fn is_unchanged_in(&self, later: &[CarrierView]) -> bool {
        let index = later.binary_search_by_key(&self.id, |carrier| carrier.id);
        index.is_ok_and(|index| later[index].is_busy() && later[index].mounts == self.mounts)
    }
}

struct Entry {
    metrics: NonNull<Metrics>,
    os_id: u32,
    /// The mount during which the carrier lost its processor, and when.
    replaced: Option<(u64, Instant)>,
}

// SAFETY: a metrics is all atomics.
unsafe impl Send for Entry {}

impl Entry {
    fn metrics(&self) -> &Metrics {
        // SAFETY: a `Listing` borrows the metrics, and removes this entry when it is dropped.
        unsafe { self.metrics.as_ref() }
    }

    fn is_busy(&self) -> bool {
        !self.metrics().mounted.load(Relaxed).is_null()
    }

    fn pinned_for(&self) -> Duration {
        let is_current = |&(mounts, _): &(u64, Instant)| mounts == self.metrics().mounts.get();
        self.replaced.filter(is_current).map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }
}

#[derive(Default)]
struct Ledger {
    carriers: BTreeMap<usize, Entry>,
    settled: Totals,
}

impl Ledger {
    fn totals(&self, outside_spawns: impl FnOnce() -> u64) -> Totals {
        let mut totals = self.settled;
        // Ends come first, so that each one's spawn is counted too.
        totals.ends += self.carriers.values().map(|entry| entry.metrics().ends.get()).sum::<u64>();
        totals.spawns += outside_spawns();
        for entry in self.carriers.values() {
            totals.spawns += entry.metrics().spawns.get();
            totals.steals += entry.metrics().steals.get();
            if entry.is_busy() {
                totals.pinned_time += entry.pinned_for();
            }
        }
        totals
    }
}

static LEDGER: std::sync::LazyLock<Lock<Ledger>> = std::sync::LazyLock::new(Lock::default);

/// Keeps a carrier on the ledger.
pub(crate) struct Listing<'a>(usize, PhantomData<&'a Metrics>);

impl Metrics {
    pub(crate) fn list(&self, carrier: usize, os_id: u32) -> Listing<'_> {
        let entry = Entry { metrics: NonNull::from(self), os_id, replaced: None };
        LEDGER.lock().carriers.insert(carrier, entry);
        Listing(carrier, PhantomData)
    }

    #[inline(always)]
    pub(crate) fn note_mount(&self, thread: NonNull<Task>) {
        self.mounts.add(1);
        self.mounted.store(thread.as_ptr(), Release);
    }

    /// Must precede the park, requeue or retirement of the thread that was mounted.
    #[inline(always)]
    pub(crate) fn note_unmount(&self) {
        self.mounted.store(ptr::null_mut(), Relaxed);
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        let Ledger { carriers, settled } = &mut *LEDGER.lock();
        if let Some(entry) = carriers.remove(&self.0) {
            settled.spawns += entry.metrics().spawns.get();
            settled.ends += entry.metrics().ends.get();
            settled.steals += entry.metrics().steals.get();
        }
    }
}

/// `carrier` has lost its processor during `turn`.
pub(crate) fn note_replacement(carrier: usize, turn: u64) {
    let Ledger { carriers, settled } = &mut *LEDGER.lock();
    if let Some(entry) = carriers.get_mut(&carrier).filter(|_| turn % 2 == 1) {
        settled.replacements += 1;
        entry.replaced = Some((entry.metrics().mounts.get(), Instant::now()));
    }
}

/// `carrier` has noticed that its processor is gone.
pub(crate) fn note_return(carrier: usize) {
    let Ledger { carriers, settled } = &mut *LEDGER.lock();
    if let Some(entry) = carriers.get_mut(&carrier) {
        settled.pinned_time += entry.pinned_for();
        entry.replaced = None;
    }
}

pub(crate) fn totals(outside_spawns: impl FnOnce() -> u64) -> Totals {
    LEDGER.lock().totals(outside_spawns)
}

pub(crate) fn is_any_thread_alive(outside_spawns: impl FnOnce() -> u64) -> bool {
    let ledger = LEDGER.lock();
    ledger.carriers.values().inspect(|_| Cost::Scan.note()).any(Entry::is_busy) || {
        let totals = ledger.totals(outside_spawns);
        totals.spawns != totals.ends
    }
}

/// The carriers, in order of their ids. `owners` have processors.
pub(crate) fn carriers(owners: impl Iterator<Item = usize>) -> Vec<CarrierView> {
    let mut owners: Vec<_> = owners.collect();
    owners.sort_unstable();
    let view = |(&id, entry): (&usize, &Entry)| CarrierView {
        id,
        os_id: entry.os_id,
        mounted: NonNull::new(entry.metrics().mounted.load(Acquire)),
        mounts: entry.metrics().mounts.get(),
        wears_a_mask: entry.metrics().wears_a_mask.load(Acquire),
        has_processor: owners.binary_search(&id).is_ok(),
    };
    LEDGER.lock().carriers.iter().map(view).collect()
}
