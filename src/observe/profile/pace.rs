//! Spaces a sampler's rounds, so that they take a small share of a core however many threads there are.

use std::thread;
use std::time::{Duration, Instant};

use crate::sys::os_thread;

/// The pause after a round, as a multiple of the CPU time that the round took.
const REST_FACTOR: u32 = 80;
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(1);

pub(super) struct Pace<'a> {
    start: Instant,
    duration: Duration,
    is_wanted: &'a dyn Fn() -> bool,
}

impl<'a> Pace<'a> {
    pub(super) fn new(duration: Duration, is_wanted: &'a dyn Fn() -> bool) -> Pace<'a> {
        Pace { start: Instant::now(), duration, is_wanted }
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Sleeps for `rest`, or to the profile's end. False if that had come already.
    pub(super) fn sleep(&self, rest: Duration) -> bool {
        let left = self.duration.checked_sub(self.elapsed()).filter(|_| (self.is_wanted)());
        left.inspect(|&left| thread::sleep(left.min(rest))).is_some()
    }
}

/// Runs `round`, and returns the rest that it has earned. That varies, so as not to fall in step
/// with the program.
pub(super) fn rest_after(random: &mut fastrand::Rng, round: impl FnOnce()) -> Duration {
    let cpu_time = || os_thread::cpu_time(os_thread::cpu_clock(0));
    let before = cpu_time();
    round();
    let rest = cpu_time().saturating_sub(before) * REST_FACTOR;
    rest.clamp(SHORTEST_REST, LONGEST_REST).mul_f64(0.5 + random.f64())
}

pub(super) fn new_random() -> fastrand::Rng {
    use std::hash::{BuildHasher, RandomState};
    fastrand::Rng::with_seed(RandomState::new().hash_one(()))
}
