//! Opens a group's standby while the carriers at work poll often enough by themselves.

use std::mem;
use std::time::Instant;

use crate::rt::sched::group::Group;
use crate::rt::sched::scheduler::Scheduler;
use crate::rt::tuning::{BRISK_TURN, NO_STANDBY_AFTER_FALLING_BEHIND};

/// What a group's carriers have done since the monitor's last look.
pub(crate) struct Pace {
    pub(crate) turns: usize,
    /// One has not run out of work, and so has seldom polled.
    pub(crate) is_behind: bool,
    last_tick: Instant,
    no_standby_until: Instant,
}

impl Pace {
    pub(crate) fn new(now: Instant) -> Pace {
        Pace { turns: 0, is_behind: false, last_tick: now, no_standby_until: now }
    }

    pub(crate) fn tick(&mut self, now: Instant, scheduler: &Scheduler, group: &Group) {
        if mem::take(&mut self.is_behind) || scheduler.oversubscription.is_on() {
            self.no_standby_until = now + NO_STANDBY_AFTER_FALLING_BEHIND;
        }
        let elapsed = now - mem::replace(&mut self.last_tick, now);
        let is_brisk = elapsed.div_duration_f32(BRISK_TURN) <= mem::take(&mut self.turns) as f32;
        if is_brisk && now >= self.no_standby_until && scheduler.driver.has_sockets(group.index) {
            group.standby.open();
        } else {
            scheduler.close_standby(group);
        }
    }
}
