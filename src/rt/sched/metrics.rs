//! Each carrier's counters. Only the carrier writes them, with plain stores, and observers add
//! them up.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crate::rt::task::cost::Cost;
use crate::rt::task::header::Task;
use crate::rt::task::lock::Lock;
use crate::sys::signal_mask::Mask;

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub(crate) fn add(&self, count: u64) {
        self.0.store(self.0.load(Relaxed) + count, Release);
    }

    pub(super) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

#[derive(Default)]
pub(crate) struct Metrics {
    mounted: AtomicPtr<Task>,
    mounts: Counter,
    /// The signals that the carrier may take, and its group. A spare takes none.
    open_signals: AtomicU64,
    group: AtomicUsize,
    /// The threads that have come to have the usual signal mask here, and that no longer have it.
    pub(crate) usual_arrivals: Counter,
    pub(crate) usual_departures: Counter,
    /// The mount that the monitor last saw to last, and the carrier's CPU time then, in nanoseconds.
    long_turn: [AtomicU64; 2],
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
    /// Arrivals less departures, on the carriers that have gone.
    settled_usual: u64,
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

    /// Must precede a change that opens signals, and follow one that blocks them.
    pub(crate) fn note_mask(&self, mask: Mask, group: usize) {
        self.group.store(group, Relaxed);
        self.open_signals.store(!mask.0, Release);
    }

    /// The carrier's CPU time early in the present turn, if that has lasted.
    #[inline]
    pub(crate) fn long_turn_began(&self) -> Option<u64> {
        let [mount, cpu_time] = &self.long_turn;
        (mount.load(Acquire) == self.mounts.get()).then(|| cpu_time.load(Relaxed))
    }

    /// Must precede the park, requeue or retirement of the thread that was mounted.
    #[inline(always)]
    pub(crate) fn note_unmount(&self) {
        self.mounted.store(ptr::null_mut(), Relaxed);
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        delist(self.0);
    }
}

/// Takes `carrier` off the ledger, if it is there.
pub(crate) fn delist(carrier: usize) {
    let Ledger { carriers, settled, settled_usual } = &mut *LEDGER.lock();
    if let Some(entry) = carriers.remove(&carrier) {
        let metrics = entry.metrics();
        settled.spawns += metrics.spawns.get();
        settled.ends += metrics.ends.get();
        settled.steals += metrics.steals.get();
        let usual = metrics.usual_arrivals.get().wrapping_sub(metrics.usual_departures.get());
        *settled_usual = settled_usual.wrapping_add(usual);
    }
}

/// The kernel's id for the carrier on which `thread` is running.
pub(crate) fn os_id_running(thread: NonNull<Task>) -> Option<u32> {
    let runs_it = |entry: &&Entry| entry.metrics().mounted.load(Acquire) == thread.as_ptr();
    LEDGER.lock().carriers.values().find(runs_it).map(|entry| entry.os_id)
}

/// The monitor has seen a turn of `carrier` last.
pub(crate) fn note_long_turn(carrier: usize, cpu_time: impl FnOnce() -> Duration) {
    let ledger = LEDGER.lock();
    let Some(metrics) = ledger.carriers.get(&carrier).map(Entry::metrics) else { return };
    let mount = metrics.mounts.get();
    if metrics.long_turn[0].load(Relaxed) != mount {
        metrics.long_turn[1].store(cpu_time().as_nanos() as u64, Relaxed);
        metrics.long_turn[0].store(mount, Release);
    }
}

/// `carrier` has lost its processor during `turn`.
pub(crate) fn note_replacement(carrier: usize, turn: u64) {
    let Ledger { carriers, settled, .. } = &mut *LEDGER.lock();
    if let Some(entry) = carriers.get_mut(&carrier).filter(|_| turn % 2 == 1) {
        settled.replacements += 1;
        entry.replaced = Some((entry.metrics().mounts.get(), Instant::now()));
    }
}

/// `carrier` has noticed that its processor is gone.
pub(crate) fn note_return(carrier: usize) {
    let Ledger { carriers, settled, .. } = &mut *LEDGER.lock();
    if let Some(entry) = carriers.get_mut(&carrier) {
        settled.pinned_time += entry.pinned_for();
        entry.replaced = None;
    }
}

pub(crate) fn totals(outside_spawns: impl FnOnce() -> u64) -> Totals {
    LEDGER.lock().totals(outside_spawns)
}

/// Whether a live virtual thread has the usual signal mask.
pub(crate) fn is_usual_mask_in_use(outside_arrivals: impl FnOnce() -> u64) -> bool {
    let ledger = LEDGER.lock();
    let sum = |count: fn(&Metrics) -> &Counter| -> u64 {
        let entries = ledger.carriers.values().inspect(|_| Cost::Scan.note());
        entries.map(|entry| count(entry.metrics()).get()).sum()
    };
    // Departures come first, so that each one's arrival is counted too.
    let departures = sum(|it| &it.usual_departures);
    let arrivals = outside_arrivals() + sum(|it| &it.usual_arrivals);
    arrivals.wrapping_add(ledger.settled_usual) != departures
}

/// A bit for each group in which a carrier may take a signal that `mask` blocks.
pub(crate) fn groups_that_take(mask: Mask) -> u64 {
    let ledger = LEDGER.lock();
    let takes = |it: &&Metrics| it.open_signals.load(Acquire) & mask.0 != 0;
    let late = ledger.carriers.values().map(Entry::metrics).filter(takes);
    late.fold(0, |groups, it| groups | 1 << it.group.load(Relaxed))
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
        has_processor: owners.binary_search(&id).is_ok(),
    };
    LEDGER.lock().carriers.iter().map(view).collect()
}
