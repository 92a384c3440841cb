//! Samples waiting time. Each round looks at a few threads, each of which stands for those that were
//! passed over, and the next round moves on to their neighbours.

use std::time::{Duration, Instant};

use super::pace::{self, Pace};
use super::survey::{self, Role};
use super::tally::{Tally, Who};
use crate::observe::dump::foreign::may_be_the_runtimes;
use crate::observe::dump::turn_to_hold;
use crate::observe::stack::{Reader, Unwinder};
use crate::rt::inspect::census::{self, Census};
use crate::rt::inspect::inspector::Inspector;
use crate::rt::sched::metrics;
use crate::rt::thread::record::ThreadRef;

const VIRTUAL_THREADS_PER_ROUND: usize = 512;

/// Their stacks are read through /proc, which takes some tens of microseconds.
const OS_THREADS_PER_ROUND: usize = 16;

struct Sampler {
    caller: Option<u32>,
    round: usize,
    unwinder: Unwinder,
    tally: Tally,
}

pub(super) fn sample(pace: &Pace<'_>, caller: Option<u32>) -> Tally {
    let mut random = pace::new_random();
    let (unwinder, tally) = Default::default();
    let mut sampler = Sampler { caller, round: random.u16(..).into(), unwinder, tally };
    let (mut latest, mut rest) = (Instant::now(), pace::rest_after(&mut random, || ()));
    while pace.sleep(rest) {
        let now = Instant::now();
        rest = pace::rest_after(&mut random, || sampler.look(now - latest));
        latest = now;
    }
    sampler.tally
}

impl Sampler {
    /// What it finds stands for `time`.
    fn look(&mut self, time: Duration) {
        self.round += 1;
        let totals = census::totals();
        let live = totals.spawns.saturating_sub(totals.ends) as usize;
        let stride = live.div_ceil(VIRTUAL_THREADS_PER_ROUND).max(1);
        let census = Census::open();
        let threads = census.as_ref().map_or_default(|it| it.some_started(self.round, stride));
        let os_threads = survey::os_threads(census.as_ref());
        drop(census);

        let turn = turn_to_hold();
        if let Some(inspector) = Inspector::new() {
            for thread in &threads {
                self.look_at_virtual(thread, &inspector, time * stride as u32);
            }
        }
        drop(turn);

        let caller = self.caller;
        let os_threads: Vec<_> = (os_threads.into_iter())
            .filter(|(os_id, role)| {
                Some(*os_id) != caller && !matches!(role, Role::Carrier(_, None))
            })
            .collect();
        let (stride, mut reader) =
            (os_threads.len().div_ceil(OS_THREADS_PER_ROUND).max(1), Reader::open());
        for (os_id, role) in os_threads.iter().skip(self.round % stride).step_by(stride) {
            self.look_at_os_thread(*os_id, role, &mut reader, time * stride as u32);
        }
    }

    fn look_at_virtual(&mut self, thread: &ThreadRef, inspector: &Inspector, time: Duration) {
        // It is held again for as long as the unwinder has had to let it go to look up a rule.
        while let Some(waiting) = inspector.inspect(thread, |parked| {
            self.unwinder.unwind_parked(&parked);
            parked.waiting
        }) {
            let Some(addresses) = self.unwinder.catch_up() else { continue };
            let kind = waiting.wait.reason.kind();
            if kind != "profile" {
                self.tally.add(Who::of(thread), Some(kind), addresses, time);
            }
            return;
        }
        if metrics::os_id_running(thread.as_raw()).is_none() && !thread.finished.is_set() {
            self.tally.add(Who::of(thread), Some("runnable"), &[], time);
        }
    }

    fn look_at_os_thread(&mut self, os_id: u32, role: &Role, reader: &mut Reader, time: Duration) {
        let who = role.who(os_id);
        let is_helper = |name: &String| may_be_the_runtimes(os_id, name);
        if matches!(role, Role::Other) && who.name.as_ref().is_none_or(is_helper) {
            return;
        }
        let addresses = reader.unwind_sleeper(os_id, &mut self.unwinder);
        let kind = match role {
            Role::Platform(_, Some(waiting)) => waiting.wait.reason.kind(),
            _ if addresses.is_none() => return,
            // That may have been the sleep of another thread, or of the idle carrier.
            Role::Carrier(view, _) if !view.is_unchanged_in(&census::carriers()) => return,
            _ => "blocked",
        };
        self.tally.add(who, Some(kind), &addresses.unwrap_or_default(), time);
    }
}
