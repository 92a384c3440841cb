//! Watches the carriers while any is busy, and sees to it that user code strands nothing.
//!
//! | A processor's carrier | The monitor |
//! |---|---|
//! | runs one thread for a millisecond | asks that thread to give way, makes the writes that wait behind it, and calls an idle carrier to the rest |
//! | is asleep in a foreign call | gives the processor to a spare |
//! | has computed for a slice of its own CPU time | likewise |
//! | has done so with more threads behind it | staffs extra processors as well, but leaves it alone while [enough others](crate::rt::sched::spinners) compute |
//! | is often found asleep, briefly, while no carrier is idle | staffs extra processors |
//! | runs short turns | may let idle carriers stand by or rest: see [`IdlePolicy`] |
//! | waits for a core, or for the runtime itself | adds none: more carriers would only make that worse |

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::activity::ACTIVITY;
use super::extras::{Extras, Load};
use super::idle_policy::{IdlePolicy, Pace, wake_for_everything};
use super::watch::{Activity, Watch};
use crate::rt::sched::metrics;
use crate::rt::sched::processor::Processor;
use crate::rt::sched::run_queue::Glance;
use crate::rt::sched::scheduler::Scheduler;
use crate::rt::task::pin::Pin;
use crate::rt::time::clock;
use crate::rt::tuning::{
    GIVE_WAY, LONGEST_SLICE, LONGEST_TICK, SAMPLES_PER_TICK, SAMPLES_WHILE_OVERSUBSCRIBED,
    SHORTEST_SLICE, SHORTEST_TICK,
};

struct Monitor {
    scheduler: &'static Scheduler,
    watches: Vec<Watch>,
    /// Where the next tick begins, so that every processor is sampled in its turn.
    first: usize,
    extras: Extras,
    idle_policies: Vec<IdlePolicy>,
}

/// What one tick found.
#[derive(Default)]
struct Findings {
    samples_left: usize,
    handed_over: bool,
    load: Load,
}

pub(crate) fn main(scheduler: &'static Scheduler) {
    let _relies_on_no_virtual_thread = Pin::new();
    let idle_policies = scheduler.groups.iter().map(|it| IdlePolicy::new(scheduler, it)).collect();
    let extras = Extras::new(scheduler);
    let mut monitor = Monitor { scheduler, watches: Vec::new(), first: 0, extras, idle_policies };
    let mut tick = LONGEST_TICK;
    loop {
        let mut has_slept = false;
        if !scheduler.monitor.take_work() && scheduler.is_idle() {
            clock::stop();
            scheduler.groups.iter().for_each(|group| wake_for_everything(scheduler, group));
            // The last thread may have had no joiner to do this.
            scheduler.review_idle_mask();
            has_slept = scheduler.monitor.sleep();
            tick = LONGEST_TICK;
        }
        clock::wind();
        ACTIVITY.notify();
        // The alarm rings a tick after the work began.
        if !has_slept {
            thread::sleep(tick);
        }
        tick = if monitor.tick() { SHORTEST_TICK } else { (tick * 2).min(LONGEST_TICK) };
    }
}

impl Monitor {
    /// Says whether to look again soon.
    fn tick(&mut self) -> bool {
        let (scheduler, now) = (self.scheduler, Instant::now());
        let count = scheduler.processors_in_use.load(Relaxed);
        self.watches.resize_with(count, || Watch::new(now));
        let is_oversubscribed = scheduler.oversubscription.is_on();
        let samples_left =
            if is_oversubscribed { SAMPLES_WHILE_OVERSUBSCRIBED } else { SAMPLES_PER_TICK };
        self.first = (self.first + samples_left) % count;

        let mut findings = Findings { samples_left, ..Findings::default() };
        for processor in
            (self.first..count).chain(0..self.first).filter_map(|it| scheduler.processor(it))
        {
            self.watch(processor, now, &mut findings);
        }
        if scheduler.idle_mask.has_unusual() {
            scheduler.review_idle_mask();
        }
        let is_starved = self.extras.tick(now, &findings.load);
        self.idle_policies.iter_mut().for_each(|policy| policy.tick(now, findings.load.asleep > 0));
        findings.handed_over || is_starved
    }

    fn watch(&mut self, processor: &'static Processor, now: Instant, findings: &mut Findings) {
        let scheduler = self.scheduler;
        let watch = &mut self.watches[processor.index];
        let pace: &mut Pace = &mut self.idle_policies[processor.group.index].pace;
        let seen = processor.queue.glance();
        let naps = processor.naps.load(Relaxed);
        let has_napped = mem::replace(&mut watch.naps, naps) != naps;
        let is_same_turn = watch.last.turn == seen.turn;
        pace.turns += seen.threads_run_since(watch.last);
        pace.is_behind |= seen.is_running() && !has_napped;
        if !is_same_turn {
            (watch.last, watch.turn_seen, watch.turn_cpu) = (seen, now, None);
            processor.maintenance_due.store(true, Relaxed);
            processor.allow_another_try();
            scheduler.scavenger.notify();
        }
        if !seen.is_running() {
            return;
        }

        let held_for = now - watch.turn_seen;
        if held_for >= GIVE_WAY {
            processor.slice_spent.store(true, Relaxed);
            processor.maintenance_due.store(true, Relaxed);
        }
        if is_same_turn {
            pace.has_long_turn = true;
            wake_for_everything(scheduler, processor.group);
            if processor.transfers.load(Relaxed) != 0 {
                scheduler.driver.flush(processor);
            }
            if processor.has_waiting_work() || !scheduler.injector.is_empty() {
                scheduler.call_for_help(processor);
            }
        }

        // Each suspect is probed. One that ran out of work lately holds nothing up, and of the rest,
        // which may be in short foreign waits, a few are.
        let may_block = processor.may_block.load(Relaxed) == seen.turn;
        if !is_same_turn && !may_block {
            if findings.samples_left == 0 || (has_napped && !scheduler.is_extra(processor)) {
                return;
            }
            findings.samples_left -= 1;
        }
        let Some(carrier) = processor.carrier.lock().clone() else { return };
        let Some((cpu, activity)) = watch.examine(&carrier, now) else { return };
        pace.has_wait_for_a_core |= activity == Activity::AwaitsCore;

        if activity == Activity::ForeignWait && processor.queue.glance().turn == seen.turn {
            findings.load.asleep += 1;
            let others_can_wait = scheduler.has_sleeper() || scheduler.oversubscription.is_on();
            if may_block || held_for >= GIVE_WAY || (is_same_turn && !others_can_wait) {
                findings.handed_over |= self.relieve(processor, seen);
            }
        } else {
            findings.load.awake += 1;
            if let Some(os_thread) = carrier.os_thread.get().filter(|_| is_same_turn) {
                metrics::note_long_turn(carrier.id, || os_thread.cpu_time());
            }
            if cpu.saturating_sub(*watch.turn_cpu.get_or_insert(cpu)) >= self.slice() {
                let has_backlog = processor.has_waiting_work();
                if has_backlog && scheduler.spinners.fill_the_cores(now) {
                    findings.load.spinners_with_backlog += 1;
                } else if scheduler.spinners.add(carrier.id, now, || self.relieve(processor, seen))
                {
                    findings.handed_over = true;
                    findings.load.spinners_with_backlog += usize::from(has_backlog);
                }
            }
        }
    }

    /// Each new spinner shares the cores with the earlier ones, and so takes longer to use up a
    /// slice. The slice shrinks to make up for that.
    fn slice(&self) -> Duration {
        (LONGEST_SLICE / (1 << self.scheduler.spinners.rounds().min(16))).max(SHORTEST_SLICE)
    }

    fn relieve(&self, processor: &'static Processor, seen: Glance) -> bool {
        let scheduler = self.scheduler;
        wake_for_everything(scheduler, processor.group);
        if scheduler.is_extra(processor)
            && processor.group.idle.sleepers() > 0
            && !processor.has_waiting_work()
        {
            scheduler.vacate(processor, seen)
        } else {
            scheduler.hand_over(processor, seen.turn)
        }
    }
}
