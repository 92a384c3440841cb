//! The runtime's counters.

use std::fmt;
use std::time::Duration;

use super::json::{Json, Object, Shown};
use super::text::{counted, span};
use crate::driver::Backend;
use crate::rt::thread::registry;

/// The runtime's counters. Each is exact while nothing changes, but they are not read at one instant.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Virtual threads that have been spawned and have not ended.
    pub live: usize,
    /// Those of them that are on a carrier, pinned or not.
    pub mounted: usize,
    /// Those that wait for a carrier.
    pub runnable: usize,
    /// Those that wait for anything else.
    pub parked: usize,
    /// Platform threads that vstd started, or that have used its threads' API, such as `main`.
    pub platform_threads: usize,
    /// Those of them that began as virtual threads, and have been [bound](crate::thread::bind).
    pub bound: usize,
    /// Threads of either kind spawned so far.
    pub spawns: u64,
    /// Threads that a processor has taken from another's queue.
    pub steals: u64,
    /// Carriers, counting spares and pinned ones.
    pub carriers: usize,
    /// Carriers that have lost their processor, and are still held by a thread.
    pub pinned_carriers: usize,
    /// How often a carrier has lost its processor.
    pub replacements: u64,
    /// How long carriers have been held after that, in total.
    pub pinned_time: Duration,
    /// Bytes that the stacks in use and in reserve hold at least: the pages that every thread
    /// touches. Deep calls hold more.
    pub stack_memory: usize,
    /// What carries the I/O. `None` on OS threads, and before the runtime has started.
    pub backend: Option<Backend>,
}

/// Reads the runtime's counters. It looks at each carrier, not at each thread, and does not start
/// the runtime.
///
/// ```
/// vstd::thread::spawn(|| ()).join().unwrap();
/// let stats = vstd::runtime::stats();
/// assert_eq!((stats.spawns, stats.live), (1, 0));
/// ```
#[must_use]
pub fn stats() -> Stats {
    let (platform_threads, spawns) = registry::platform_counts();
    let backend = crate::rt::process::setup::started().and_then(|info| info.backend);
    let bound = registry::bound_count();
    with_virtual_threads(Stats { platform_threads, bound, spawns, backend, ..Stats::default() })
}

#[cfg(not(virtual_threads))]
use std::convert::identity as with_virtual_threads;

#[cfg(virtual_threads)]
fn with_virtual_threads(stats: Stats) -> Stats {
    use crate::rt::inspect::census;

    let (carriers, runnable, totals) = (census::carriers(), census::runnable(), census::totals());
    let busy = carriers.iter().filter(|carrier| carrier.is_busy());
    let live = totals.spawns.saturating_sub(totals.ends) as usize;
    let mounted = busy.clone().count().min(live);
    let runnable = runnable.min(live - mounted);
    Stats {
        live,
        mounted,
        runnable,
        parked: live - mounted - runnable,
        spawns: stats.spawns + totals.spawns,
        steals: totals.steals,
        carriers: carriers.len(),
        pinned_carriers: busy.filter(|carrier| !carrier.has_processor).count(),
        replacements: totals.replacements,
        pinned_time: totals.pinned_time,
        stack_memory: crate::context::stack_bytes(),
        ..stats
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stats { mounted, runnable, parked, spawns, steals, replacements, .. } = self;
        let platform = counted(self.platform_threads, "platform thread");
        let platform = fmt::from_fn(|f| match self.bound {
            0 => write!(f, "{platform}"),
            bound => write!(f, "{platform} ({bound} bound)"),
        });
        let Some(backend) = self.backend else { return write!(f, "{platform}, {spawns} spawned") };
        writeln!(
            f,
            "{} ({mounted} mounted, {runnable} runnable, {parked} parked), {platform}",
            counted(self.live, "virtual thread"),
        )?;
        writeln!(
            f,
            "{} on {backend} ({} pinned), {replacements} replaced, pinned for {} in all",
            counted(self.carriers, "carrier"),
            self.pinned_carriers,
            span(self.pinned_time),
        )?;
        write!(f, "{spawns} spawned, {steals} stolen, {} KiB of stacks", self.stack_memory >> 10)
    }
}

impl Json for Stats {
    fn write(&self, out: &mut String) {
        Object(&[
            ("live", &self.live),
            ("mounted", &self.mounted),
            ("runnable", &self.runnable),
            ("parked", &self.parked),
            ("platform_threads", &self.platform_threads),
            ("bound", &self.bound),
            ("spawns", &self.spawns),
            ("steals", &self.steals),
            ("carriers", &self.carriers),
            ("pinned_carriers", &self.pinned_carriers),
            ("replacements", &self.replacements),
            ("pinned_us", &self.pinned_time),
            ("stack_bytes", &self.stack_memory),
            ("backend", &self.backend.map(Shown)),
        ])
        .write(out);
    }
}
