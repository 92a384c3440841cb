//! Decides when the cores are oversubscribed, and staffs extra processors then.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::idle_policy::wake_for_everything;
use crate::rt::sched::processor::Processor;
use crate::rt::sched::run_queue::VACANT;
use crate::rt::sched::scheduler::Scheduler;
use crate::rt::tuning::{KEEP_EXTRAS_FOR_SPINNERS, KEEP_EXTRAS_FOR_WAITS, PRESSURE_FOR_EXTRAS};

/// What the carriers that one tick probed were doing.
#[derive(Default)]
pub(crate) struct Load {
    pub(crate) awake: usize,
    pub(crate) asleep: usize,
    pub(crate) spinners_with_backlog: usize,
}

pub(crate) struct Extras {
    scheduler: &'static Scheduler,
    pressure: u32,
    keep_until: Instant,
    keep_pollers_until: Option<Instant>,
}

impl Extras {
    pub(crate) fn new(scheduler: &'static Scheduler) -> Extras {
        Extras { scheduler, pressure: 0, keep_until: Instant::now(), keep_pollers_until: None }
    }

    /// Says whether cores were idle behind sleeping carriers.
    pub(crate) fn tick(&mut self, now: Instant, load: &Load) -> bool {
        self.staff_for_spinners(now, load);
        let is_starved = self.staff_for_waits(now, load);
        if now > self.keep_until || self.scheduler.extras.load(Relaxed) == 0 {
            self.scheduler.oversubscription.set(false);
        }
        self.scheduler.forget_vacant_extras();
        is_starved
    }

    /// Among many spinners a new carrier waits long for a core, so a queue of them would take
    /// quadratic time to start one by one. Extras double the number that start in each round.
    /// Meanwhile one in each group only polls, and the kernel lets a sleeper go before them all.
    fn staff_for_spinners(&mut self, now: Instant, load: &Load) {
        let scheduler = self.scheduler;
        if load.spinners_with_backlog == 0 {
            // At the cap on carriers, a poller's may be the only one left to serve the queues.
            if self.keep_pollers_until.take_if(|until| now > *until).is_some() {
                scheduler.processors().for_each(|it| it.is_poll_only.store(false, Relaxed));
            }
            return;
        }
        self.keep_until = now + KEEP_EXTRAS_FOR_SPINNERS;
        self.keep_pollers_until = Some(self.keep_until);
        let polls = |it: &&Processor| it.is_poll_only.load(Relaxed) && it.queue.owner() != VACANT;
        let polled =
            scheduler.processors().filter(polls).fold(0_u64, |all, it| all | 1 << it.group.index);
        for group in (0..scheduler.groups.len()).filter(|group| polled & 1 << group == 0) {
            self.staff(1, Some(group));
        }
        if scheduler.spinners.seem_endless() {
            self.staff(load.spinners_with_backlog, None);
        }
    }

    fn staff_for_waits(&mut self, now: Instant, load: &Load) -> bool {
        let scheduler = self.scheduler;
        let staffed = scheduler.parallelism + scheduler.extras.load(Relaxed);
        let is_starved = load.asleep > 0
            && !scheduler.has_sleeper()
            && load.awake * staffed < scheduler.parallelism * (load.awake + load.asleep);
        self.pressure =
            if is_starved { self.pressure + 2 } else { self.pressure.saturating_sub(1) };
        self.pressure = self.pressure.min(PRESSURE_FOR_EXTRAS);

        if load.asleep > 0 {
            self.keep_until = self.keep_until.max(now + KEEP_EXTRAS_FOR_WAITS);
        }
        // With no carrier to be had, looking again soon would help nobody.
        is_starved && (self.pressure < PRESSURE_FOR_EXTRAS || self.staff(1 + staffed / 8, None))
    }

    fn staff(&self, count: usize, poll_for: Option<usize>) -> bool {
        let scheduler = self.scheduler;
        scheduler.groups.iter().for_each(|group| wake_for_everything(scheduler, group));
        scheduler.oversubscription.set(true);
        (0..count).all(|_| scheduler.staff_extra(poll_for))
    }
}
