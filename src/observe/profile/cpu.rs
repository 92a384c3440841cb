//! Samples CPU time, by a timer on each OS thread's own clock. An idle thread costs nothing.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::pace::{self, Pace};
use super::survey::{self, Role};
use super::tally::{Tally, Who};
use crate::observe::dump::foreign::kernel_name;
use crate::observe::stack::{MaskWatch, Purpose, SIGNAL, Sampling, Timer, Unwinder};
use crate::rt::Lock;
use crate::rt::inspect::census::Census;
use crate::rt::sched::scheduler::scheduler;
use crate::sys::os_thread;
use crate::sys::per_process::PerProcess;

/// The CPU time between a thread's samples. It is not round, so as not to fall in step with the program.
const PERIOD: Duration = Duration::from_micros(9_901);

const COLLECTION_INTERVAL: Duration = Duration::from_millis(20);

/// Enough for a collection that comes 100 ms late.
const ROOM_PER_CORE: usize = 12;

static ONE_AT_A_TIME: PerProcess<Lock<()>> = PerProcess::new();

/// What is kept for one OS thread.
#[derive(Default)]
struct Meter {
    cpu_time: Duration,
    timer: Option<Timer>,
    mask: MaskWatch,
    /// A thread of the program's that has been seen to block the signal may do so again at any time.
    is_barred: bool,
}

struct Sampler {
    meters: HashMap<u32, Meter>,
    sampling: Option<Sampling>,
    unwinder: Unwinder,
    random: fastrand::Rng,
    tally: Tally,
}

pub(super) fn sample(pace: &Pace<'_>) -> io::Result<Tally> {
    let Some(_turn) = ONE_AT_A_TIME.get().try_lock() else {
        let message = "another profile of CPU time is being taken; try again when it has ended";
        return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut sampler = Sampler {
        meters: HashMap::new(),
        sampling: Sampling::start(Purpose::Profile, ROOM_PER_CORE * (cores + 1)),
        unwinder: Unwinder::default(),
        random: pace::new_random(),
        tally: Tally::default(),
    };
    sampler.survey(true);
    let (mut random, mut next_survey) = (pace::new_random(), Instant::now());
    while pace.sleep(COLLECTION_INTERVAL) {
        sampler.collect();
        if Instant::now() >= next_survey {
            next_survey = Instant::now() + pace::rest_after(&mut random, || sampler.survey(false));
        }
    }
    sampler.survey(false);
    sampler.meters.clear();
    sampler.collect();
    Ok(sampler.tally)
}

impl Sampler {
    fn collect(&mut self) {
        let Some(sampling) = &self.sampling else { return };
        sampling.collect(&mut self.unwinder, |sample| {
            let name = match sample.thread {
                Some(_) => sample.name.map(str::to_owned),
                None => kernel_name(sample.os_id),
            };
            let who = Who { name, spawned_at: sample.spawned_at };
            self.tally.add(who, None, sample.addresses, PERIOD * sample.count);
        });
        if !sampling.has_signal() {
            self.meters.values_mut().for_each(|meter| meter.timer = None);
            self.sampling = None;
        }
    }

    /// Gives a timer to each OS thread that can have one. The time of the rest goes, without a
    /// stack, to whichever thread they run just now.
    fn survey(&mut self, is_first: bool) {
        let os_threads = survey::os_threads(Census::open().as_ref());
        self.meters.retain(|os_id, _| os_threads.contains_key(os_id));
        for (os_id, role) in os_threads {
            let meter = self.meters.entry(os_id).or_default();
            let now = os_thread::cpu_time(os_thread::cpu_clock(os_id));
            let used = now.saturating_sub(std::mem::replace(&mut meter.cpu_time, now));
            if used.is_zero() {
                continue;
            }
            if meter.timer.is_none() && !is_first {
                self.tally.add(role.who(os_id), None, &[], used);
            }
            let Some(sampling) = &self.sampling else { continue };
            if !meter.may_have_timer(os_id, &role) {
                meter.timer = None;
            } else if meter.timer.is_none() {
                // At random, so that a thread that ends within a period has its chance.
                meter.timer = sampling.ask(os_id, PERIOD.mul_f64(self.random.f64()), PERIOD);
            }
        }
    }
}

fn does_a_virtual_thread_block_the_signal() -> bool {
    scheduler().is_some_and(|it| it.idle_mask.blocked_by_any().0 & 1 << (SIGNAL - 1) != 0)
}

impl Meter {
    fn may_have_timer(&mut self, os_id: u32, role: &Role) -> bool {
        let is_open = match role {
            // Any virtual thread may be the next on it.
            Role::Carrier(..) if does_a_virtual_thread_block_the_signal() => Some(false),
            // A spare blocks every signal, but runs none of the program's code meanwhile.
            Role::Carrier(view, None) if !view.has_processor => None,
            Role::Carrier(..) => self.mask.is_open(os_id),
            Role::Other if !Sampling::suits_strangers() => Some(false),
            _ if self.is_barred => Some(false),
            Role::Other | Role::Platform(..) => {
                let is_open = self.mask.is_open(os_id);
                // A new thread has every signal blocked, until its own code starts.
                self.is_barred = is_open == Some(false) && self.cpu_time > Duration::from_millis(1);
                is_open
            }
        };
        is_open.unwrap_or(self.timer.is_some())
    }
}
