//! Chooses the parked threads whose dead stack pages go back to the OS.
//!
//! Threads do nothing for this. A stack is *clean* once it has been swept in a long and shallow wait,
//! and *suspect* until then. Only page faults can give a clean stack dead pages, so a sweep looks at
//! the suspects alone, unless the process has had enough faults to make a *full* sweep worth its cost.
//!
//! | A thread that is found parked | Is swept |
//! |---|---|
//! | for an interval or more | once in that wait |
//! | for less | at the second look, the fourth, the eighth and so on, since it may need the pages again |

use std::time::{Duration, Instant};

use crate::context::{self, DeadPages};
use crate::rt::inspect::census::Census;
use crate::rt::inspect::inspector::{Inspector, Parked};
use crate::rt::tuning::{
    DEEP_WAIT, FEW_STACKS, SCAVENGE_INTERVAL, STACKS_PER_FAULT, SWEEP_ADVANCE, SWEEP_SHARE,
    SWEEP_STEP, SWEEPS_BETWEEN_BUSY,
};
use crate::sys::os_thread;

/// Zero for a clean stack. A suspect has one more than the times that it has been found parked.
type Looks = u8;

const CLEAN: Looks = 0;
const NEW_SUSPECT: Looks = 1;

pub(super) struct Sweeper {
    /// By the stack's number.
    stacks: Vec<Looks>,
    /// When the last sweep began, and the last full one.
    began: Instant,
    full_began: Instant,
    faults_by_full: usize,
    /// The time up to which sweeps have spent their share of a core.
    spent_until: Instant,
}

impl Sweeper {
    pub(super) fn new() -> Sweeper {
        let now = Instant::now();
        Sweeper {
            stacks: Vec::new(),
            began: now,
            full_began: now,
            faults_by_full: 0,
            spent_until: now,
        }
    }

    /// False if it has had to put the sweep off.
    pub(super) fn sweep(&mut self) -> bool {
        self.stacks.resize(context::slot_numbers(), CLEAN);
        let faults = os_thread::faults_of_all().saturating_sub(context::pages_ever_built());
        let is_full = faults.saturating_sub(self.faults_by_full) * STACKS_PER_FAULT
            >= self.stacks.len().saturating_sub(FEW_STACKS);
        if !is_full && self.stacks.iter().all(|&looks| looks == CLEAN) {
            return true;
        }
        let now = Instant::now();
        if self.spent_until > now + SWEEP_ADVANCE {
            return false;
        }
        let cpu_time = || os_thread::cpu_time(os_thread::cpu_clock(0));
        let before = cpu_time();
        self.look_at_stacks(is_full);
        self.spent_until =
            self.spent_until.max(now) + cpu_time().saturating_sub(before) * SWEEP_SHARE;
        self.began = now;
        if is_full {
            (self.full_began, self.faults_by_full) = (now, faults);
        }
        true
    }

    fn look_at_stacks(&mut self, is_full: bool) {
        let mut dead_pages = DeadPages::new();
        let is_due = |looks: Looks| is_full || looks != CLEAN;
        for (step, stacks) in self.stacks.chunks_mut(SWEEP_STEP).enumerate() {
            if !stacks.iter().copied().any(is_due) {
                continue;
            }
            let (Some(census), Some(inspector)) = (Census::open(), Inspector::new()) else {
                return;
            };
            for (number, looks) in (step * SWEEP_STEP..).zip(stacks).filter(|it| is_due(*it.1)) {
                let Some(thread) = census.thread_on(number) else {
                    *looks = CLEAN;
                    continue;
                };
                let last_look = if *looks == CLEAN { self.full_began } else { self.began };
                let look = |parked: Parked<'_>| {
                    let waited = parked.waiting.since.elapsed();
                    let (sweeps, after) =
                        judge(*looks, waited, last_look.elapsed(), parked.stack.depth());
                    if sweeps {
                        dead_pages.give_back(parked.registers, &parked.stack);
                    }
                    after
                };
                // A hold would take the record from the core of a thread that is running.
                let parked = thread.filter(|thread| thread.parker.is_unmounted());
                let after = parked.and_then(|thread| inspector.sweep(&thread, look));
                *looks = after.unwrap_or(NEW_SUSPECT.max(*looks));
            }
        }
    }
}

/// Whether to sweep a parked thread's stack, and its looks from now on.
fn judge(
    looks: Looks,
    waited: Duration,
    since_look: Duration,
    depth: Option<usize>,
) -> (bool, Looks) {
    let is_long = waited >= SCAVENGE_INTERVAL;
    let was_long = waited > SCAVENGE_INTERVAL + since_look;
    let found = looks.max(NEW_SUSPECT);
    let is_shallow = depth.is_some_and(|depth| depth <= DEEP_WAIT);
    let is_turn = found > 1 && found.is_power_of_two();
    if is_long && is_shallow {
        (looks != CLEAN || !was_long, CLEAN)
    } else {
        (
            is_turn || (is_long && !was_long),
            if found == 2 * SWEEPS_BETWEEN_BUSY { SWEEPS_BETWEEN_BUSY + 1 } else { found + 1 },
        )
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::sync::mpsc;
    use crate::thread;

    fn below_frames(frames: usize, body: &dyn Fn()) {
        let mut data = [frames + 1; 100];
        black_box(&mut data);
        if frames == 0 {
            body()
        } else {
            below_frames(frames - 1, body)
        }
        assert!(black_box(&data).iter().all(|&word| word == frames + 1));
    }

    #[test]
    fn sweeps_that_race_with_wakes_lose_no_frame_and_no_wake() {
        let is_over = AtomicBool::new(false);
        let relay = |from: mpsc::Receiver<()>, to: mpsc::Sender<()>| {
            while !is_over.load(Relaxed) {
                let _ = to.send(());
                below_frames(fastrand::usize(..40), &|| _ = from.recv());
            }
        };
        test_support::isolated(&[], || {
            thread::scope(|scope| {
                for _ in 0..8 {
                    let ((ping, pinged), (pong, ponged)) = (mpsc::channel(), mpsc::channel());
                    scope.spawn(move || relay(pinged, pong));
                    scope.spawn(move || relay(ponged, ping));
                }
                let (mut sweeper, start) = (Sweeper::new(), Instant::now());
                while start.elapsed() < Duration::from_secs(1) {
                    // The second look, at which any parked thread is swept.
                    sweeper.stacks = vec![2; context::slot_numbers()];
                    sweeper.look_at_stacks(false);
                }
                is_over.store(true, Relaxed);
            });
        });
    }

    #[test]
    fn a_busy_stack_is_swept_ever_more_rarely_but_for_ever() {
        let mut looks = CLEAN;
        let is_swept = |_: &u32| {
            let (sweeps, after) = judge(looks, Duration::ZERO, SCAVENGE_INTERVAL, Some(0));
            looks = after;
            sweeps
        };
        let swept: Vec<_> = (1..=320).filter(is_swept).collect();
        assert_eq!(swept, [2, 4, 8, 16, 32, 64, 128, 192, 256, 320]);
    }

    #[test]
    fn a_long_wait_is_swept_once() {
        let at = |looks, intervals, depth| {
            judge(looks, SCAVENGE_INTERVAL * intervals, SCAVENGE_INTERVAL, Some(depth))
        };
        assert_eq!([at(CLEAN, 1, 0), at(CLEAN, 3, 0)], [(true, CLEAN), (false, CLEAN)]);
        assert_eq!([at(70, 1, 1 << 20), at(71, 3, 1 << 20)], [(true, 71), (false, 72)]);
    }
}
