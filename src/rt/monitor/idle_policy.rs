//! The monitor's two ways to leave a group's idle carriers asleep: the standby, from which no event
//! wakes them, and a rest, from which no queue does.

use std::mem;
use std::time::Instant;

use super::core_contention::{Judge, Times};
use crate::rt::sched::group::Group;
use crate::rt::sched::scheduler::Scheduler;
use crate::rt::tuning::{BRISK_TURN, NO_STANDBY_AFTER_FALLING_BEHIND};

/// What the carriers have done since the monitor's last look.
#[derive(Default)]
pub(crate) struct Pace {
    pub(crate) turns: usize,
    /// One has not run out of work, and so has seldom polled.
    pub(crate) is_behind: bool,
    /// One is still running the same thread.
    pub(crate) has_long_turn: bool,
    pub(crate) has_wait_for_a_core: bool,
}

pub(crate) struct IdlePolicy {
    scheduler: &'static Scheduler,
    group: &'static Group,
    pub(crate) pace: Pace,
    last_tick: Instant,
    no_standby_until: Instant,
    judge: Judge,
}

impl IdlePolicy {
    pub(crate) fn new(scheduler: &'static Scheduler, group: &'static Group) -> IdlePolicy {
        let (now, judge, pace) = (Instant::now(), Judge::new(group.size), Pace::default());
        IdlePolicy { scheduler, group, pace, last_tick: now, no_standby_until: now, judge }
    }

    pub(crate) fn tick(&mut self, now: Instant, has_foreign_wait: bool) {
        let IdlePolicy { scheduler, group, .. } = *self;
        let pace = mem::take(&mut self.pace);
        let resting = self.carriers_to_rest(now, &pace, has_foreign_wait);
        group.rest.set(resting);
        let is_brisk = self.judge_pace(now, &pace);
        if (is_brisk || resting > 0) && scheduler.driver.has_sockets(group.index) {
            group.standby.open();
        } else {
            scheduler.close_standby(group);
        }
    }

    /// Says whether the carriers at work poll often enough by themselves.
    fn judge_pace(&mut self, now: Instant, pace: &Pace) -> bool {
        if pace.is_behind || self.scheduler.oversubscription.is_on() {
            self.no_standby_until = now + NO_STANDBY_AFTER_FALLING_BEHIND;
        }
        let elapsed = now - mem::replace(&mut self.last_tick, now);
        now >= self.no_standby_until && elapsed.div_duration_f32(BRISK_TURN) <= pace.turns as f32
    }

    fn carriers_to_rest(&mut self, now: Instant, pace: &Pace, has_foreign_wait: bool) -> usize {
        let IdlePolicy { scheduler, group, .. } = *self;
        // CPU time that is lost to a foreign wait says nothing about the cores.
        let is_unsettled =
            group.rest.take_handover() || has_foreign_wait || scheduler.oversubscription.is_on();
        if is_unsettled || group.size == 1 {
            self.judge.adjourn();
            return 0;
        }
        if pace.is_behind {
            self.judge.note_backlog();
        }
        if pace.has_wait_for_a_core {
            self.judge.summon();
        }
        let resting = self.judge.tick(now, || carriers_times(scheduler, group));
        if pace.has_long_turn { 0 } else { resting }
    }
}

fn carriers_times(scheduler: &Scheduler, group: &Group) -> Option<Times> {
    let mut times = Times::default();
    for index in (group.index..scheduler.parallelism).step_by(scheduler.groups.len()) {
        let carrier = scheduler.processor(index)?.carrier.lock().clone()?;
        let os_thread = carrier.os_thread.get()?;
        times.running += os_thread.cpu_time();
        times.waiting += os_thread.waiting_time()?;
    }
    Some(times)
}

/// Lets every idle carrier of `group` be woken again, until the next tick. The monitor calls this for a
/// long turn, and before it hires a carrier, since the warning that none can be had may block.
pub(crate) fn wake_for_everything(scheduler: &Scheduler, group: &Group) {
    group.rest.set(0);
    scheduler.close_standby(group);
}
