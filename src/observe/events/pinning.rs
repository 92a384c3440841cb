//! Watches for threads that hold their carriers.
//!
//! The monitor forgets a carrier once it has replaced it, and must not be held up by taking stacks.
//! So this has an OS thread of its own, which exists only while someone listens, and sleeps while
//! no thread is mounted.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use super::event::{Activity, Detail, Event, EventKind, PINNED_THRESHOLD, Pinning};
use super::listeners::{is_wanted, publish};
use crate::observe::identity::Identity;
use crate::observe::stack::{self, Stack, Target, Unwinder};
use crate::rt::Lock;
use crate::rt::inspect::census::{self, Census};
use crate::rt::sched::metrics::CarrierView;
use crate::rt::thread::record::ThreadRef;
use crate::sys::per_process::PerProcess;
use crate::sys::procfs::OsThread;

/// A pinning that may never end is reported after this long.
const ONGOING_AFTER: Duration = Duration::from_secs(1);

/// A computing thread is sampled at the kernel's next tick, of which there are at least 100 a second.
const PATIENCE: Duration = Duration::from_millis(12);

/// A thread that shares its core may miss that, several times.
const ATTEMPTS: u32 = 50;

#[derive(Default)]
struct Watcher {
    is_running: bool,
    /// By carrier.
    stays: BTreeMap<usize, Stay>,
}

static WATCHER: PerProcess<Lock<Watcher>> = PerProcess::new();

/// One mount of one thread.
struct Stay {
    carrier: CarrierView,
    since: Instant,
    /// The carrier's CPU time when the stay was first seen to last.
    cpu_time: Option<Duration>,
    /// At taking its stack. [`ATTEMPTS`] once no more are wanted.
    attempts: u32,
    finding: Option<Finding>,
    is_announced: bool,
}

struct Finding {
    thread: ThreadRef,
    activity: Activity,
    stack: Stack,
}

fn threshold() -> Duration {
    Duration::from_micros(PINNED_THRESHOLD.load(Relaxed))
}

/// Starts the watcher, unless it runs. It stops by itself when nobody listens any more.
pub(super) fn watch() -> io::Result<()> {
    let mut watcher = WATCHER.get().lock();
    if !watcher.is_running {
        crate::rt::sched::start_os_thread("vstd-pinning".into(), keep_watch)?;
        watcher.is_running = true;
    }
    Ok(())
}

/// Reports what has been found so far, for a listener that is about to go.
pub(super) fn report_all() {
    let mut watcher = WATCHER.get().lock();
    if watcher.is_running {
        let now = watcher.follow();
        watcher.stays.values_mut().for_each(|stay| stay.announce(now));
    }
}

fn keep_watch() {
    let is_busy = || census::carriers().iter().any(CarrierView::is_busy);
    loop {
        let mut watcher = WATCHER.get().lock();
        if !is_wanted(EventKind::Pinned) {
            *watcher = Watcher::default();
            return;
        }
        let now = watcher.follow();
        watcher.examine(now);
        let lasting = watcher.stays.values_mut().filter(|stay| now - stay.since >= ONGOING_AFTER);
        lasting.for_each(|stay| stay.announce(now));
        let is_idle = watcher.stays.is_empty();
        drop(watcher);

        thread::sleep((threshold() / 10).clamp(Duration::from_micros(200), PATIENCE));
        if is_idle {
            crate::rt::monitor::activity::await_activity(|| {
                is_busy() || !is_wanted(EventKind::Pinned)
            });
        }
    }
}

impl Watcher {
    /// Notes the stays that have begun, and reports the pinnings that have ended. Returns the time.
    fn follow(&mut self) -> Instant {
        let (carriers, now) = (census::carriers(), Instant::now());
        let mut earlier = mem::take(&mut self.stays);
        for &carrier in carriers.iter().filter(|carrier| carrier.is_busy()) {
            let goes_on = |stay: &Stay| stay.carrier.mounts == carrier.mounts;
            let same = earlier.extract_if(carrier.id..=carrier.id, |_, stay| goes_on(stay)).next();
            let new = || Stay {
                carrier,
                since: now,
                cpu_time: None,
                attempts: 0,
                finding: None,
                is_announced: false,
            };
            self.stays.insert(carrier.id, same.map_or_else(new, |(_, stay)| stay));
        }
        earlier.into_values().for_each(|stay| stay.report(now, false));
        now
    }

    /// Finds out who has passed the threshold, and where they are.
    fn examine(&mut self, now: Instant) {
        let stays = self.stays.values_mut();
        let suspects: Vec<_> = stays.filter_map(|it| it.is_suspect(now).then_some(it)).collect();
        let found = with_their_threads(suspects);
        if found.is_empty() {
            return;
        }
        let targets: Vec<_> = (found.iter())
            .map(|(stay, thread)| Target {
                os_id: stay.carrier.os_id,
                thread: Some(thread.id.get()),
            })
            .collect();
        let sightings = stack::sight(&targets, PATIENCE, &mut Unwinder::default());

        let after = census::carriers();
        for ((stay, thread), mut seen) in found.into_iter().zip(sightings) {
            if seen.is_asleep && !stay.carrier.is_unchanged_in(&after) {
                // That may have been the sleep of another thread, or of the idle carrier.
                seen.addresses.clear();
                seen.is_asleep = !stay.has_computed();
            }
            stay.attempts = if seen.addresses.is_empty() { stay.attempts + 1 } else { ATTEMPTS };
            let activity = if seen.is_asleep { Activity::Blocked } else { Activity::Computing };
            stay.finding = Some(Finding { thread, activity, stack: Stack::new(&seen.addresses) });
        }
    }
}

/// Pairs each of `stays` with its thread, and leaves out those that have ended meanwhile.
fn with_their_threads(stays: Vec<&mut Stay>) -> Vec<(&mut Stay, ThreadRef)> {
    let Some(census) = (!stays.is_empty()).then(Census::open).flatten() else { return Vec::new() };
    let carriers = census.carriers();
    drop(census);

    let mount = |carrier: &CarrierView| (carrier.id, carrier.mounts);
    let mut threads: BTreeMap<_, _> =
        carriers.into_iter().map(|(carrier, thread)| (mount(&carrier), thread)).collect();
    let mut thread_of = |stay: &Stay| threads.remove(&mount(&stay.carrier)).flatten();
    stays.into_iter().filter_map(|stay| thread_of(stay).map(|thread| (stay, thread))).collect()
}

impl Stay {
    /// A thread that merely waits for a core holds nothing up by its own doing.
    fn is_suspect(&mut self, now: Instant) -> bool {
        let os_id = self.carrier.os_id;
        if now > self.since {
            self.cpu_time.get_or_insert_with(|| OsThread::with_id(os_id).cpu_time());
        }
        now - self.since >= threshold()
            && self.attempts < ATTEMPTS
            && (self.has_computed() || stack::is_asleep(os_id))
    }

    fn has_computed(&self) -> bool {
        let now = OsThread::with_id(self.carrier.os_id).cpu_time();
        self.cpu_time.is_some_and(|before| now.saturating_sub(before) >= threshold() / 2)
    }

    /// Reports, once, a pinning whose end has not been seen.
    fn announce(&mut self, now: Instant) {
        if self.finding.as_ref().is_some_and(|finding| finding.thread.finished.is_set()) {
            self.report(now, false);
            (self.finding, self.attempts) = (None, ATTEMPTS);
        } else if self.finding.is_some() && !mem::replace(&mut self.is_announced, true) {
            self.report(now, true);
        }
    }

    fn report(&self, now: Instant, is_ongoing: bool) {
        let Some(Finding { thread, activity, stack }) = &self.finding else { return };
        let (duration, activity, stack) = (now - self.since, *activity, stack.clone());
        publish(&Event {
            time: self.since,
            thread: Some(Identity::of(thread)),
            carrier: Some(self.carrier.id),
            detail: Detail::Pinned(Pinning { duration, is_ongoing, activity, stack }),
        });
    }
}
