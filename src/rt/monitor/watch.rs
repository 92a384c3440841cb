//! What the monitor remembers of a processor, and how it tells what the carrier is doing.

use std::time::{Duration, Instant};

use crate::rt::sched::run_queue::Glance;
use crate::rt::sched::spares::CarrierHandle;
use crate::rt::tuning::RUNTIME_WAIT;
use crate::sys::procfs::State;

pub(crate) struct Watch {
    pub(crate) last: Glance,
    pub(crate) turn_seen: Instant,
    /// The carrier's CPU time when this turn was first seen to last.
    pub(crate) turn_cpu: Option<Duration>,
    pub(crate) naps: u64,
    /// The last reading of the carrier's CPU time.
    reading: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    carrier: usize,
    at: Instant,
    cpu: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activity {
    Working,
    AwaitsCore,
    ForeignWait,
}

impl Watch {
    pub(crate) fn new(now: Instant) -> Watch {
        Watch {
            last: Glance { len: 0, turn: 0 },
            turn_seen: now,
            turn_cpu: None,
            naps: 0,
            reading: None,
        }
    }

    /// The carrier's CPU time, and what it is doing.
    pub(crate) fn examine(
        &mut self,
        carrier: &CarrierHandle,
        now: Instant,
    ) -> Option<(Duration, Activity)> {
        let os_thread = carrier.os_thread.get()?;
        let cpu = os_thread.cpu_time();
        let before = self.reading.replace(Reading { carrier: carrier.id, at: now, cpu });
        let before = before.filter(|before| before.carrier == carrier.id);
        let used = before.map(|before| (cpu.saturating_sub(before.cpu), now - before.at));

        let was_busy = used.is_some_and(|(used, elapsed)| used >= elapsed * 7 / 8);
        let is_patient = now - self.turn_seen < RUNTIME_WAIT;
        // Asked before and after: a wait of the runtime's own may just have begun, or ended.
        let is_excused = || is_patient && carrier.housekeeping.is_under_way();
        if was_busy || is_excused() || os_thread.is_on_a_core() {
            return Some((cpu, Activity::Working));
        }
        let sleeps = match os_thread.state() {
            Some(State::Runnable) => return Some((cpu, Activity::AwaitsCore)),
            Some(State::Asleep) => true,
            Some(State::AwaitsMappings) => !is_patient,
            None => used.is_some_and(|(used, _)| used.is_zero()),
        };
        Some((cpu, if sleeps && !is_excused() { Activity::ForeignWait } else { Activity::Working }))
    }
}
