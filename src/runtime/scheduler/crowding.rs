//! Notices when other work has taken cores, so that fewer carriers would get as much done.
//!
//! A carrier that is called when no core is idle takes turns on one: with its caller, or with the
//! very client that it serves. That adds switches, and whole time slices to the latency. Two signs
//! together show it. The kernel often runs a called carrier on its caller's core, and all carriers
//! together use no more CPU time than fewer could.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use super::probe;

/// How long all carriers work before they are judged.
const TRIAL: Duration = Duration::from_millis(4);

/// A rest doubles with each trial that confirms it, so a brief crowd causes only a brief one.
const LONGEST_REST: Duration = Duration::from_millis(256);

/// Another carrier is worth its switches if it adds this much of a core.
const WORTHWHILE: f32 = 0.15;

/// A few calls say little, so each trial keeps this share of the earlier ones.
const FADE: f32 = 0.875;
const FEWEST_COLLISIONS: f32 = 4.0;

const NO_CALLER: i32 = -1;

/// Hints that carriers and the monitor leave for each other. A lost update only delays a verdict.
pub(super) struct Crowding {
    resting: AtomicUsize,
    callers_core: AtomicI32,
    arrivals: AtomicU32,
    collisions: AtomicU32,
    had_handover: AtomicBool,
}

impl Crowding {
    pub(super) fn new() -> Crowding {
        Crowding {
            resting: 0.into(),
            callers_core: NO_CALLER.into(),
            arrivals: 0.into(),
            collisions: 0.into(),
            had_handover: false.into(),
        }
    }

    /// How many carriers are better left asleep. Never all of them.
    #[inline]
    pub(super) fn resting(&self) -> usize {
        self.resting.load(Relaxed)
    }

    pub(super) fn set_resting(&self, carriers: usize) {
        if self.resting() != carriers {
            self.resting.store(carriers, Relaxed);
        }
    }

    pub(super) fn note_call(&self) {
        self.callers_core.store(probe::own_core(), Relaxed);
    }

    pub(super) fn note_arrival(&self) {
        let callers_core = self.callers_core.swap(NO_CALLER, Relaxed);
        if callers_core != NO_CALLER {
            self.arrivals.fetch_add(1, Relaxed);
            self.collisions.fetch_add(u32::from(callers_core == probe::own_core()), Relaxed);
        }
    }

    /// The CPU times of two different carriers cannot be compared.
    pub(super) fn note_handover(&self) {
        self.had_handover.store(true, Relaxed);
    }

    pub(super) fn take_handover(&self) -> bool {
        self.had_handover.load(Relaxed) && self.had_handover.swap(false, Relaxed)
    }

    /// The arrivals since the last asking.
    pub(super) fn take_arrivals(&self) -> Arrivals {
        let take = |count: &AtomicU32| count.swap(0, Relaxed) as f32;
        Arrivals { all: take(&self.arrivals), collisions: take(&self.collisions) }
    }
}

/// Counts carriers that were called, and those of them that came to their caller's core.
#[derive(Clone, Copy, Default)]
pub(super) struct Arrivals {
    all: f32,
    collisions: f32,
}

impl Arrivals {
    fn add(&mut self, latest: Arrivals) {
        self.all = self.all * FADE + latest.all;
        self.collisions = self.collisions * FADE + latest.collisions;
    }

    fn show_crowding(self) -> bool {
        self.collisions >= (self.all / 4.0).max(FEWEST_COLLISIONS)
    }
}

/// The monitor's side: trials with every carrier, and rests in between.
pub(super) struct Judge {
    carriers: usize,
    phase: Phase,
    arrivals: Arrivals,
    next_rest: Duration,
}

#[derive(Clone, Copy)]
enum Phase {
    Adjourned,
    Trial { since: Instant, cpu_time: Duration },
    Rest { until: Instant, resting: usize },
}

impl Judge {
    pub(super) fn new(carriers: usize) -> Judge {
        Judge { carriers, phase: Phase::Adjourned, arrivals: Arrivals::default(), next_rest: TRIAL }
    }

    /// Ends a rest, or a trial whose outcome would mean nothing.
    pub(super) fn adjourn(&mut self) {
        self.phase = Phase::Adjourned;
    }

    /// Returns how many carriers should rest. `read` gives their CPU time, and the new arrivals.
    pub(super) fn tick(
        &mut self,
        now: Instant,
        read: impl FnOnce() -> (Duration, Arrivals),
    ) -> usize {
        match self.phase {
            Phase::Rest { until, resting } if now < until => return resting,
            Phase::Trial { since, .. } if now - since < TRIAL => return 0,
            _ => {}
        }
        let (cpu_time, arrivals) = read();
        self.arrivals.add(arrivals);
        let resting = match mem::replace(&mut self.phase, Phase::Trial { since: now, cpu_time }) {
            // One that took much longer had a spell with no work in it.
            Phase::Trial { since, cpu_time: before } if now - since < 4 * TRIAL => {
                self.surplus(cpu_time.saturating_sub(before).div_duration_f32(now - since))
            }
            _ => return 0,
        };
        if resting == 0 {
            self.next_rest = (self.next_rest / 2).max(TRIAL);
        } else {
            self.phase = Phase::Rest { until: now + self.next_rest, resting };
            self.next_rest = (2 * self.next_rest).min(LONGEST_REST);
        }
        resting
    }

    fn surplus(&self, cores_used: f32) -> usize {
        let needed = ((cores_used - WORTHWHILE).ceil() as usize).max(1);
        if self.arrivals.show_crowding() { self.carriers.saturating_sub(needed) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(1);
    const COLLIDING: Arrivals = Arrivals { all: 10.0, collisions: 6.0 };
    const SPREAD: Arrivals = Arrivals { all: 10.0, collisions: 1.0 };

    struct Machine {
        judge: Judge,
        now: Instant,
        cpu_time: Duration,
    }

    impl Machine {
        fn new(carriers: usize) -> Machine {
            Machine { judge: Judge::new(carriers), now: Instant::now(), cpu_time: Duration::ZERO }
        }

        /// The verdict at each tick, while the carriers get `cores`.
        fn run(&mut self, ticks: usize, cores: f32, arrivals: Arrivals) -> Vec<usize> {
            let tick = |_| {
                self.now += TICK;
                self.cpu_time += TICK.mul_f32(cores);
                self.judge.tick(self.now, || (self.cpu_time, arrivals))
            };
            (0..ticks).map(tick).collect()
        }
    }

    #[test]
    fn only_carriers_that_find_no_core_and_add_nothing_rest() {
        let cases = [
            (2, 1.0, COLLIDING, 1),
            (2, 0.0, COLLIDING, 1),
            (2, 1.3, COLLIDING, 0),
            (2, 2.5, COLLIDING, 0),
            (2, 1.0, SPREAD, 0),
            (2, 1.0, Arrivals::default(), 0),
            (16, 9.5, COLLIDING, 6),
        ];
        for (carriers, cores, arrivals, resting) in cases {
            let verdicts = Machine::new(carriers).run(1000, cores, arrivals);
            assert_eq!(verdicts.iter().max(), Some(&resting), "{carriers} on {cores} cores");
            assert!(verdicts.iter().filter(|&&it| it == resting).count() > 900);
        }
    }

    #[test]
    fn a_rest_ends_soon_after_the_crowd_has_left() {
        for (crowded_ticks, most_ticks_after) in [(10, 10), (50, 50), (5000, 256)] {
            let mut machine = Machine::new(2);
            assert!(machine.run(crowded_ticks, 1.0, COLLIDING).contains(&1));
            let afterwards = machine.run(1000, 2.0, SPREAD);
            assert!(!afterwards[most_ticks_after..].contains(&1), "after {crowded_ticks}");
        }
    }

    #[test]
    fn a_spell_without_work_is_not_taken_for_a_lack_of_cores() {
        let mut machine = Machine::new(2);
        machine.run(10, 1.5, COLLIDING);
        machine.now += Duration::from_secs(1);
        assert!(!machine.run(100, 1.5, COLLIDING).contains(&1));
    }
}
