//! Notices when other work has taken cores, so that fewer carriers would get as much done.
//!
//! A carrier that is called when no core is idle takes turns on one: with its caller, or with the
//! very client that it serves. That adds switches, and whole time slices to the latency. Two signs
//! together show it. Carriers spend a good part of their time waiting for a core, and all of them
//! together use no more CPU time than fewer could.

use std::mem;
use std::time::{Duration, Instant};

use crate::rt::tuning::{
    CROWDED, FADE, LONGEST_REST, SHORTEST_TRIAL, SLACK, TRIAL_PER_CARRIER, WORTHWHILE,
};

/// The time that all carriers together have spent on a core, and waiting for one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Times {
    pub(crate) running: Duration,
    pub(crate) waiting: Duration,
}

/// The monitor's side: trials with every carrier, and rests in between.
pub(crate) struct Judge {
    carriers: usize,
    phase: Phase,
    last_reading: Instant,
    /// How many cores the carriers have had lately.
    running: f32,
    waiting_share: f32,
    next_rest: Duration,
}

#[derive(Clone, Copy)]
enum Phase {
    Adjourned,
    Summoned,
    Trial(Times),
    Rest { until: Instant, resting: usize, has_slack: bool },
}

impl Judge {
    pub(crate) fn new(carriers: usize) -> Judge {
        Judge {
            carriers,
            phase: Phase::Adjourned,
            last_reading: Instant::now(),
            running: 0.0,
            waiting_share: 0.0,
            next_rest: SHORTEST_TRIAL,
        }
    }

    /// A carrier has been found waiting for a core. Until then, nothing is read.
    pub(crate) fn summon(&mut self) {
        if let Phase::Adjourned = self.phase {
            self.phase = Phase::Summoned;
        }
    }

    /// Ends a rest, or a trial whose outcome would mean nothing.
    pub(crate) fn adjourn(&mut self) {
        self.phase = Phase::Adjourned;
    }

    /// The carriers at work have not run out of it since the last tick.
    pub(crate) fn note_backlog(&mut self) {
        if let Phase::Rest { has_slack: true, .. } = self.phase {
            (self.phase, self.next_rest) = (Phase::Summoned, SHORTEST_TRIAL);
        }
    }

    /// Returns how many carriers should rest.
    pub(crate) fn tick(&mut self, now: Instant, read: impl FnOnce() -> Option<Times>) -> usize {
        let trial = SHORTEST_TRIAL.max(TRIAL_PER_CARRIER * self.carriers as u32);
        let elapsed = now - self.last_reading;
        match self.phase {
            Phase::Adjourned => return 0,
            Phase::Trial(_) if elapsed < trial => return 0,
            Phase::Rest { until, resting, .. } if now < until => return resting,
            _ => {}
        }
        let Some(times) = read() else {
            self.phase = Phase::Adjourned;
            return 0;
        };
        self.last_reading = now;
        match mem::replace(&mut self.phase, Phase::Trial(times)) {
            // One that took much longer had a spell with no work in it.
            Phase::Trial(before) if elapsed < 4 * trial => {
                let cores = |after: Duration, before| {
                    after.saturating_sub(before).div_duration_f32(elapsed)
                };
                let waiting = cores(times.waiting, before.waiting);
                self.end_trial(now, cores(times.running, before.running), waiting)
            }
            _ => {
                self.waiting_share *= FADE.powi(elapsed.div_duration_f32(LONGEST_REST) as i32);
                0
            }
        }
    }

    fn end_trial(&mut self, now: Instant, running: f32, waiting: f32) -> usize {
        let cores_for = |running: f32| (running - WORTHWHILE).ceil().max(1.0);
        let waiting_share = (waiting / cores_for(running)).min(1.0);
        // In a crowd, the kernel favours now the carriers and now the others.
        let goes_on = waiting_share >= CROWDED && self.waiting_share >= CROWDED;
        self.running = if goes_on { fade(self.running, running) } else { running };
        self.waiting_share = fade(self.waiting_share, waiting_share);
        let needed = cores_for(self.running);
        let resting = self.carriers.saturating_sub(needed as usize);
        if self.waiting_share < CROWDED {
            (self.phase, self.next_rest) = (Phase::Adjourned, SHORTEST_TRIAL);
            return 0;
        }
        if resting == 0 {
            self.next_rest = (self.next_rest / 2).max(SHORTEST_TRIAL);
        } else {
            let has_slack = needed - self.running >= SLACK;
            self.phase = Phase::Rest { until: now + self.next_rest, resting, has_slack };
            self.next_rest = (2 * self.next_rest).min(LONGEST_REST);
        }
        resting
    }
}

fn fade(earlier: f32, latest: f32) -> f32 {
    FADE * earlier + (1.0 - FADE) * latest
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(1);

    struct Machine {
        judge: Judge,
        now: Instant,
        times: Times,
        readings: usize,
    }

    impl Machine {
        fn new(carriers: usize) -> Machine {
            let judge = Judge::new(carriers);
            Machine { judge, now: Instant::now(), times: Times::default(), readings: 0 }
        }

        /// The verdict at each tick, while so many carriers are running, and so many waiting.
        fn run(&mut self, ticks: usize, running: f32, waiting: f32) -> Vec<usize> {
            let tick = |_| {
                self.now += TICK;
                self.times.running += TICK.mul_f32(running);
                self.times.waiting += TICK.mul_f32(waiting);
                if waiting > 0.0 {
                    self.judge.summon();
                }
                self.judge.tick(self.now, || {
                    self.readings += 1;
                    Some(self.times)
                })
            };
            (0..ticks).map(tick).collect()
        }
    }

    #[test]
    fn only_carriers_that_find_no_core_and_add_nothing_rest() {
        let cases = [
            (2, 1.0, 0.5, 1),
            (2, 0.0, 0.5, 1),
            (2, 1.3, 0.7, 0),
            (2, 2.5, 0.7, 0),
            (2, 1.0, 0.05, 0),
            (16, 9.5, 0.5, 0),
            (16, 9.5, 6.0, 6),
        ];
        for (carriers, running, waiting, resting) in cases {
            let verdicts = Machine::new(carriers).run(2000, running, waiting);
            assert_eq!(verdicts.iter().max(), Some(&resting), "{carriers} on {running} cores");
            assert!(verdicts.iter().filter(|&&it| it == resting).count() > 1700);
        }
    }

    #[test]
    fn a_rest_ends_soon_after_the_crowd_has_left() {
        for (crowded_ticks, most_ticks_after) in [(10, 10), (50, 50), (5000, 128)] {
            let mut machine = Machine::new(2);
            assert!(machine.run(crowded_ticks, 1.0, 1.0).contains(&1));
            let afterwards = machine.run(1000, 2.0, 0.0);
            assert!(!afterwards[most_ticks_after..].contains(&1), "after {crowded_ticks}");
            let readings = machine.readings;
            machine.run(1000, 2.0, 0.0);
            assert_eq!(machine.readings, readings);
        }
    }

    #[test]
    fn a_backlog_ends_a_rest_that_began_under_a_light_load() {
        for (running, resting) in [(0.1, 0), (1.0, 1)] {
            let mut machine = Machine::new(2);
            assert_eq!(machine.run(1000, running, 1.0).last(), Some(&1));
            machine.judge.note_backlog();
            assert_eq!(machine.run(1, 1.0, 0.0), [resting]);
        }
    }

    #[test]
    fn an_old_crowd_is_forgotten() {
        let mut machine = Machine::new(2);
        machine.run(1000, 1.0, 1.0);
        machine.now += Duration::from_secs(60);
        assert!(!machine.run(100, 1.0, 0.01).contains(&1));
    }

    #[test]
    fn a_spell_without_work_is_not_taken_for_a_lack_of_cores() {
        let mut machine = Machine::new(2);
        machine.run(100, 1.5, 0.5);
        machine.now += Duration::from_millis(100);
        assert!(!machine.run(100, 1.5, 0.5).contains(&1));
    }
}
