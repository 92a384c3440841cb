//! Watches the carriers while any is busy, and sees to it that user code strands nothing.
//!
//! | A processor's carrier | The monitor |
//! |---|---|
//! | runs one thread for a millisecond | asks that thread to give way, and calls an idle carrier to what waits behind it |
//! | is asleep in a foreign call | gives the processor to a spare |
//! | has computed for a slice of its own CPU time | likewise |
//! | has done so with more threads behind it | staffs extra processors as well |
//! | is often found asleep, briefly, while no carrier is idle | staffs extra processors |
//! | runs short turns | may let idle carriers stand by or rest: see [`Thrift`] |
//! | waits for a core, or for the runtime itself | adds none: more carriers would only make that worse |

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::bell::Bell;
use super::probe::State;
use super::processor::Processor;
use super::run_queue::{Glance, VACANT};
use super::spares::Badge;
use super::thrift::{Pace, Thrift};
use super::{Scheduler, tally};
use crate::runtime::{Lock, clock};

const SHORTEST_TICK: Duration = Duration::from_micros(20);
const LONGEST_TICK: Duration = Duration::from_millis(1);

/// A thread that has run for this long is asked to give way, and loses its processor if asleep.
const GIVE_WAY: Duration = Duration::from_micros(900);

/// The runtime's own waits end by themselves, unless the allocator makes them wait for user code.
const RUNTIME_WAIT: Duration = Duration::from_millis(500);

const LONGEST_SLICE: Duration = Duration::from_millis(10);
const SHORTEST_SLICE: Duration = Duration::from_micros(50);

/// Reading a thread's state costs microseconds, and there may be a thousand extras.
const PROBES_PER_TICK: usize = 16;

/// Each tick that finds cores idle behind sleeping carriers adds 2, and any other takes 1 away.
const PRESSURE_FOR_EXTRAS: u32 = 8;

/// Extras go once no carrier has been found asleep for this long.
const KEEP_EXTRAS_FOR_WAITS: Duration = Duration::from_millis(100);

const ROUNDS_FOR_EXTRAS: usize = 3;
const KEEP_EXTRAS_FOR_SPINNERS: Duration = Duration::from_secs(1);

pub(super) struct Shared {
    /// Rung whenever a carrier begins a run of threads.
    pub(super) bell: Bell,
    /// The carriers that lost their processors for computing, since one last came back.
    spinners: Lock<Vec<usize>>,
}

impl Shared {
    pub(super) fn new() -> Shared {
        Shared { bell: Bell::new(), spinners: Lock::new(Vec::new()) }
    }

    /// A computation that ends was no endless spin, so the next one gets a full slice again.
    pub(super) fn note_return(&self, carrier: &Badge) {
        let mut spinners = self.spinners.lock();
        if spinners.contains(&carrier.id) {
            spinners.clear();
        }
    }
}

/// What the monitor remembers of a processor.
struct Watch {
    last: Glance,
    turn_seen: Instant,
    /// The carrier's CPU time when this turn was first seen to last.
    turn_cpu: Option<Duration>,
    naps: u64,
    /// The last reading of the carrier's CPU time.
    reading: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    carrier: usize,
    at: Instant,
    cpu: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Working,
    AwaitsCore,
    ForeignWait,
}

/// What one tick found.
#[derive(Default)]
struct Findings {
    probes: usize,
    awake: usize,
    asleep: usize,
    handed_over: bool,
    spinners_with_backlog: usize,
    pace: Pace,
}

struct Monitor {
    scheduler: &'static Scheduler,
    watches: Vec<Watch>,
    /// Where the next tick begins, so that every processor gets its share of the probes.
    first: usize,
    pressure: u32,
    keep_extras_until: Instant,
    keep_sentry_until: Option<Instant>,
    thrift: Thrift,
}

pub(super) fn main(scheduler: &'static Scheduler) {
    let _relies_on_no_virtual_thread = crate::runtime::current::Pin::new();
    let mut monitor = Monitor {
        scheduler,
        watches: Vec::new(),
        first: 0,
        pressure: 0,
        keep_extras_until: Instant::now(),
        keep_sentry_until: None,
        thrift: Thrift::new(scheduler),
    };
    let mut tick = LONGEST_TICK;
    loop {
        let bell = &scheduler.monitor.bell;
        if !bell.has_rung() && scheduler.is_idle() {
            clock::stop();
            scheduler.close_standby();
            // The last thread may have had no joiner to do this.
            scheduler.block_signals_if_deserted();
            bell.wait();
            tick = LONGEST_TICK;
        }
        tally::note_tick();
        thread::sleep(tick);
        tick = if monitor.tick() { SHORTEST_TICK } else { (tick * 2).min(LONGEST_TICK) };
    }
}

impl Monitor {
    /// Says whether to look again soon.
    fn tick(&mut self) -> bool {
        let scheduler = self.scheduler;
        let now = Instant::now();
        let count = scheduler.processors().count();
        self.watches.resize_with(count, || Watch {
            last: Glance { len: 0, turn: 0 },
            turn_seen: now,
            turn_cpu: None,
            naps: 0,
            reading: None,
        });
        self.first = (self.first + PROBES_PER_TICK) % count;

        let mut findings = Findings::default();
        for processor in scheduler.processors().cycle().skip(self.first).take(count) {
            self.watch(processor, now, &mut findings);
        }
        self.staff_extras_for_spinners(now, &findings);
        let is_starved = self.staff_extras_for_waits(now, &findings);
        if now > self.keep_extras_until || scheduler.staffed.load(Relaxed) == scheduler.parallelism
        {
            scheduler.wants_extras.store(false, Relaxed);
        }
        scheduler.forget_vacant_extras();
        findings.pace.has_foreign_wait = findings.asleep > 0;
        self.thrift.tick(now, &findings.pace);
        findings.handed_over || is_starved
    }

    fn watch(&mut self, processor: &'static Processor, now: Instant, findings: &mut Findings) {
        let scheduler = self.scheduler;
        let watch = &mut self.watches[processor.index];
        let seen = processor.queue.glance();
        let naps = processor.naps.load(Relaxed);
        let has_napped = mem::replace(&mut watch.naps, naps) != naps;
        let is_same_turn = watch.last.turn == seen.turn;
        findings.pace.turns += seen.threads_run_since(watch.last);
        findings.pace.is_behind |= seen.is_running() && !has_napped;
        if !is_same_turn {
            *watch = Watch { last: seen, turn_seen: now, turn_cpu: None, ..*watch };
            processor.chores_due.store(true, Relaxed);
            processor.allow_another_try();
            scheduler.janitor.ring();
        }
        if !seen.is_running() {
            return;
        }

        let held_for = now - watch.turn_seen;
        if held_for >= GIVE_WAY {
            processor.slice_spent.store(true, Relaxed);
            processor.chores_due.store(true, Relaxed);
        }
        if is_same_turn {
            findings.pace.has_long_turn = true;
            scheduler.end_thrift();
            if processor.has_waiting_work() {
                scheduler.wake_a_carrier();
            }
        }

        let may_block = processor.may_block.load(Relaxed) == seen.turn;
        // One that ran out of work lately holds nothing up, whatever it is doing now.
        let is_suspect = is_same_turn || may_block || !has_napped || scheduler.is_extra(processor);
        if !is_suspect || findings.probes == PROBES_PER_TICK {
            return;
        }
        findings.probes += 1;
        let Some(carrier) = processor.carrier.lock().clone() else { return };
        let Some((cpu, activity)) = watch.examine(&carrier, now) else { return };
        findings.pace.has_wait_for_a_core |= activity == Activity::AwaitsCore;

        if activity == Activity::ForeignWait && processor.queue.glance().turn == seen.turn {
            findings.asleep += 1;
            let others_can_wait =
                scheduler.idle.sleepers() > 0 || scheduler.wants_extras.load(Relaxed);
            if may_block || held_for >= GIVE_WAY || (is_same_turn && !others_can_wait) {
                findings.handed_over |= self.relieve(processor, seen);
            }
        } else {
            findings.awake += 1;
            if cpu.saturating_sub(*watch.turn_cpu.get_or_insert(cpu)) >= self.slice() {
                let has_backlog = processor.has_waiting_work();
                let relieved = self.relieve_spinner(processor, seen, &carrier);
                findings.handed_over |= relieved;
                findings.spinners_with_backlog += usize::from(relieved && has_backlog);
            }
        }
    }

    /// Each new spinner shares the cores with the earlier ones, and so takes longer to use up a
    /// slice. The slice shrinks to make up for that.
    fn slice(&self) -> Duration {
        (LONGEST_SLICE / (1 << self.rounds_of_spinners().min(16))).max(SHORTEST_SLICE)
    }

    /// How many times over every processor has been lost to a spinner that has not come back.
    fn rounds_of_spinners(&self) -> usize {
        self.scheduler.monitor.spinners.lock().len() / self.scheduler.parallelism
    }

    fn relieve_spinner(
        &self,
        processor: &'static Processor,
        seen: Glance,
        by: &Arc<Badge>,
    ) -> bool {
        // Held throughout, so that the carrier cannot come back before it is listed.
        let mut spinners = self.scheduler.monitor.spinners.lock();
        let relieved = self.relieve(processor, seen);
        if relieved {
            spinners.push(by.id);
        }
        relieved
    }

    fn relieve(&self, processor: &'static Processor, seen: Glance) -> bool {
        let scheduler = self.scheduler;
        scheduler.end_thrift();
        if scheduler.is_extra(processor)
            && scheduler.idle.sleepers() > 0
            && !processor.has_waiting_work()
        {
            scheduler.vacate(processor, seen)
        } else {
            scheduler.hand_over(processor, seen.turn)
        }
    }

    /// Among many spinners a new carrier waits long for a core, so a queue of them would take
    /// quadratic time to start one by one. Extras double the number that start in each round.
    /// Meanwhile a sentry sleeps in the reactor, and the kernel lets a sleeper go before them all.
    fn staff_extras_for_spinners(&mut self, now: Instant, findings: &Findings) {
        if findings.spinners_with_backlog == 0 {
            // At the cap on carriers, the sentry's may be the only one left to serve the queues.
            if self.keep_sentry_until.take_if(|until| now > *until).is_some() {
                self.scheduler.processors().for_each(|it| it.is_sentry.store(false, Relaxed));
            }
            return;
        }
        self.keep_sentry_until = Some(now + KEEP_EXTRAS_FOR_SPINNERS);
        self.keep_extras_until = now + KEEP_EXTRAS_FOR_SPINNERS;
        let is_on_guard = |it: &Processor| it.is_sentry.load(Relaxed) && it.queue.owner() != VACANT;
        if !self.scheduler.processors().any(is_on_guard) {
            self.staff_extras(1, true);
        }
        if self.rounds_of_spinners() >= ROUNDS_FOR_EXTRAS {
            self.staff_extras(findings.spinners_with_backlog, false);
        }
    }

    fn staff_extras(&self, count: usize, as_sentries: bool) -> bool {
        self.scheduler.end_thrift();
        self.scheduler.wants_extras.store(true, Relaxed);
        (0..count).all(|_| self.scheduler.staff_another(as_sentries))
    }

    /// Says whether cores were idle behind sleeping carriers.
    fn staff_extras_for_waits(&mut self, now: Instant, findings: &Findings) -> bool {
        let scheduler = self.scheduler;
        let staffed = scheduler.staffed.load(Relaxed);
        let sampled = findings.awake + findings.asleep;
        let is_starved = findings.asleep > 0
            && scheduler.idle.sleepers() == 0
            && findings.awake * staffed < scheduler.parallelism * sampled;
        self.pressure =
            if is_starved { self.pressure + 2 } else { self.pressure.saturating_sub(1) };
        self.pressure = self.pressure.min(PRESSURE_FOR_EXTRAS);

        if findings.asleep > 0 {
            self.keep_extras_until = self.keep_extras_until.max(now + KEEP_EXTRAS_FOR_WAITS);
        }
        // With no carrier to be had, looking again soon would help nobody.
        is_starved
            && (self.pressure < PRESSURE_FOR_EXTRAS || self.staff_extras(1 + staffed / 8, false))
    }
}

impl Watch {
    /// The carrier's CPU time, and what it is doing.
    fn examine(&mut self, carrier: &Badge, now: Instant) -> Option<(Duration, Activity)> {
        let probe = carrier.probe.get()?;
        let cpu = probe.cpu_time();
        let before = self.reading.replace(Reading { carrier: carrier.id, at: now, cpu });
        let before = before.filter(|before| before.carrier == carrier.id);
        let used = before.map(|before| (cpu.saturating_sub(before.cpu), now - before.at));

        let was_busy = used.is_some_and(|(used, elapsed)| used >= elapsed * 7 / 8);
        let is_patient = now - self.turn_seen < RUNTIME_WAIT;
        // Asked before and after: a wait of the runtime's own may just have begun, or ended.
        let is_excused = || is_patient && probe.housekeeping.is_under_way();
        if was_busy || is_excused() || probe.is_on_a_core() {
            return Some((cpu, Activity::Working));
        }
        let sleeps = match probe.state() {
            Some(State::Runnable) => return Some((cpu, Activity::AwaitsCore)),
            Some(State::Asleep) => true,
            Some(State::AwaitsMappings) => !is_patient,
            None => used.is_some_and(|(used, _)| used.is_zero()),
        };
        Some((cpu, if sleeps && !is_excused() { Activity::ForeignWait } else { Activity::Working }))
    }
}
