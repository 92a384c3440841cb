//! Gathers threads where there can be virtual ones, and where stacks can be taken.

use std::collections::BTreeMap;
use std::time::Duration;

use super::collector::{Collector, Depth, describe_wait};
use super::deadlocks::Source;
use super::snapshot::{CarrierDump, State};
use crate::observe::events::Activity;
use crate::observe::stack::{self, Sighting, Target, Unwinder};
use crate::rt::Holder;
use crate::rt::inspect::census::{self, Census};
use crate::rt::inspect::inspector::Inspector;
use crate::rt::sched::metrics::CarrierView;
use crate::rt::thread::record::ThreadRef;
use crate::rt::thread::registry;

/// How long to wait for computing threads to get a core, without which they show no stack.
const PATIENCE: Duration = Duration::from_millis(250);

impl Collector {
    pub(super) fn add_all(&mut self) {
        let census = Census::open();
        let threads = census.as_ref().map_or_default(Census::threads);
        let carriers = census.as_ref().map_or_default(Census::carriers);
        drop(census);

        let mut unwinder = Unwinder::default();
        let mut mounted = self.add_carriers(&carriers, &mut unwinder);
        let inspector = Inspector::new();
        let inspector = inspector.as_ref();
        for thread in threads {
            let on_carrier = mounted.remove(&thread.id.get());
            self.add_virtual(&thread, on_carrier, inspector, &mut unwinder);
        }
        for on_carrier in mounted.into_values() {
            self.add_virtual(on_carrier.thread, Some(on_carrier), inspector, &mut unwinder);
        }
        self.add_os_threads(&mut unwinder);
    }

    fn add_os_threads(&mut self, unwinder: &mut Unwinder) {
        let (platform, foreigners) = self.os_threads();
        let target = |it: &registry::PlatformThread| Target {
            os_id: it.os_id.unwrap_or_default(),
            thread: Some(it.thread.id.get()),
        };
        let foreign = foreigners.iter().map(|it| Target { os_id: it.os_id, thread: None });
        let sightings = self.sight(platform.iter().map(target).chain(foreign), unwinder);
        let state = |seen: &Sighting| if seen.is_asleep { State::Blocked } else { State::Running };
        for (thread, seen) in platform.iter().zip(&sightings) {
            self.add_platform(thread, state(seen), &seen.addresses);
        }
        for (thread, seen) in foreigners.into_iter().zip(&sightings[platform.len()..]) {
            self.add_foreign(thread, state(seen), &seen.addresses);
        }
    }

    fn sight(
        &self,
        targets: impl Iterator<Item = Target>,
        unwinder: &mut Unwinder,
    ) -> Vec<Sighting> {
        let glance = |target: Target| Sighting {
            is_asleep: stack::is_asleep(target.os_id),
            addresses: Vec::new(),
        };
        match self.depth {
            Depth::Brief => targets.map(glance).collect(),
            Depth::Full => stack::sight(&targets.collect::<Vec<_>>(), PATIENCE, unwinder),
        }
    }

    /// Adds `carriers`, and returns the threads that are on them, by id.
    fn add_carriers<'a>(
        &mut self,
        carriers: &'a [(CarrierView, Option<ThreadRef>)],
        unwinder: &mut Unwinder,
    ) -> BTreeMap<u64, Mounted<'a>> {
        self.carriers.extend(carriers.iter().map(|(view, thread)| CarrierDump {
            id: view.id,
            os_id: view.os_id,
            has_processor: view.has_processor,
            thread: thread.as_ref().map(|thread| thread.id.get()),
        }));
        let busy = carriers.iter().filter_map(|(view, thread)| Some((view, thread.as_ref()?)));
        let targets =
            busy.clone().map(|(view, it)| Target { os_id: view.os_id, thread: Some(it.id.get()) });
        let sightings = self.sight(targets, unwinder);
        let after = census::carriers();
        let mut mounted = BTreeMap::new();
        for ((carrier, thread), mut seen) in busy.zip(sightings) {
            if seen.is_asleep && !carrier.is_unchanged_in(&after) {
                // That may have been the sleep of another thread, or of the idle carrier.
                seen = Sighting::default();
            }
            mounted.insert(thread.id.get(), Mounted { thread, carrier, seen });
        }
        mounted
    }

    fn add_virtual(
        &mut self,
        thread: &ThreadRef,
        on_carrier: Option<Mounted<'_>>,
        inspector: Option<&Inspector>,
        unwinder: &mut Unwinder,
    ) {
        let depth = self.depth;
        // The thread cannot close its descriptor while it is held. It is held again for as
        // long as the unwinder has had to let it go to look up a rule.
        while let Some(inspector) = inspector
            && let Some((glimpse, wait)) = inspector.inspect(thread, |parked| {
                if depth == Depth::Full {
                    unwinder.unwind_parked(&parked);
                }
                (parked.held.glimpse(), describe_wait(parked.waiting, depth))
            })
        {
            if let Some(addresses) = unwinder.catch_up() {
                self.add(thread, State::Parked, addresses);
                return self.add_wait(Some(thread), Source::Parked, &glimpse, wait);
            }
        }
        if thread.finished.is_set() {
            return;
        }
        if let Some(Mounted { carrier, seen, .. }) = on_carrier {
            let state = match (seen.is_asleep, carrier.has_processor) {
                (true, _) => State::Pinned(Activity::Blocked),
                (false, false) => State::Pinned(Activity::Computing),
                (false, true) => State::Running,
            };
            self.add(thread, state, &seen.addresses).carrier = Some(carrier.id);
            if seen.is_asleep {
                self.add_unlisted_wait(Some(thread), Holder::with_id(thread.id.get()));
            }
        } else {
            self.add(thread, State::Runnable, &[]);
        }
    }
}

/// A thread that was on a carrier as the dump began.
struct Mounted<'a> {
    thread: &'a ThreadRef,
    carrier: &'a CarrierView,
    seen: Sighting,
}
