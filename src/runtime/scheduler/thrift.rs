//! The monitor's two ways to leave idle carriers asleep: the standby, from which no event wakes
//! them, and a rest, from which no queue does.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Scheduler;
use super::crowding::{Judge, Times};

/// While a turn begins this often, some carrier polls soon enough without the others' help.
const BRISK_TURN: Duration = Duration::from_micros(25);
const NO_STANDBY_AFTER_FALLING_BEHIND: Duration = Duration::from_millis(20);

/// What the carriers have done since the monitor's last look.
#[derive(Default)]
pub(super) struct Pace {
    pub(super) turns: usize,
    /// One has not run out of work, and so has seldom polled.
    pub(super) is_behind: bool,
    /// One is still running the same thread.
    pub(super) has_long_turn: bool,
    pub(super) has_foreign_wait: bool,
    pub(super) has_wait_for_a_core: bool,
}

pub(super) struct Thrift {
    scheduler: &'static Scheduler,
    last_tick: Instant,
    no_standby_until: Instant,
    judge: Judge,
}

impl Thrift {
    pub(super) fn new(scheduler: &'static Scheduler) -> Thrift {
        let (now, judge) = (Instant::now(), Judge::new(scheduler.parallelism));
        Thrift { scheduler, last_tick: now, no_standby_until: now, judge }
    }

    pub(super) fn tick(&mut self, now: Instant, pace: &Pace) {
        let scheduler = self.scheduler;
        let resting = self.carriers_to_rest(now, pace);
        scheduler.crowding.set_resting(resting);
        let is_brisk = self.judge_pace(now, pace);
        if (is_brisk || resting > 0) && scheduler.reactor.has_sources() {
            scheduler.standby.open();
        } else {
            scheduler.close_standby();
        }
    }

    /// Says whether the carriers at work poll often enough by themselves.
    fn judge_pace(&mut self, now: Instant, pace: &Pace) -> bool {
        if pace.is_behind || self.scheduler.wants_extras.load(Relaxed) {
            self.no_standby_until = now + NO_STANDBY_AFTER_FALLING_BEHIND;
        }
        let elapsed = now - mem::replace(&mut self.last_tick, now);
        now >= self.no_standby_until && elapsed.div_duration_f32(BRISK_TURN) <= pace.turns as f32
    }

    fn carriers_to_rest(&mut self, now: Instant, pace: &Pace) -> usize {
        let Scheduler { crowding, parallelism, wants_extras, .. } = self.scheduler;
        // CPU time that is lost to a foreign wait says nothing about the cores.
        let is_unsettled =
            crowding.take_handover() || pace.has_foreign_wait || wants_extras.load(Relaxed);
        if is_unsettled || *parallelism == 1 {
            self.judge.adjourn();
            return 0;
        }
        if pace.is_behind {
            self.judge.note_backlog();
        }
        if pace.has_wait_for_a_core {
            self.judge.summon();
        }
        let resting = self.judge.tick(now, || self.scheduler.carriers_times());
        if pace.has_long_turn { 0 } else { resting }
    }
}

impl Scheduler {
    fn carriers_times(&self) -> Option<Times> {
        let mut times = Times::default();
        for processor in self.processors().take(self.parallelism) {
            let carrier = processor.carrier.lock().clone()?;
            let probe = carrier.probe.get()?;
            times.running += probe.cpu_time();
            times.waiting += probe.waiting_time()?;
        }
        Some(times)
    }

    /// Lets every idle carrier be woken again, until the next tick. The monitor calls this for a long
    /// turn, and before it hires a carrier, since the warning that none can be had may block.
    pub(super) fn end_thrift(&self) {
        self.crowding.set_resting(0);
        self.close_standby();
    }
}
