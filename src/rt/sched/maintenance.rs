//! What a busy carrier does every few threads, so that nothing starves behind them.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::light_first::{LightFirst, Turns, Weight};
use super::poll_budget::PollBudget;
use super::run_queue::{End, Glance};
use super::worker::Worker;
use crate::rt::task::runnable::Runnable;
use crate::rt::tuning::{
    CHAIN_SLICE, LONG_TURN, MOST_EVENTS, QUEUE_FITS_THE_CACHE, SWITCHES_BETWEEN_MAINTENANCE,
};
use crate::sys::membarrier;

/// A worker, and what it remembers from one round of maintenance to the next.
pub(crate) struct Maintenance<'a> {
    pub(crate) worker: Worker<'a>,
    budget: PollBudget,
    naps: u64,
    front_moved: Instant,
    front_position: u32,
    light_first: LightFirst,
    /// The monitor's ticks since another thread used the queue.
    ticks_alone: u64,
    /// When the latest turns began, and how the queue looked then.
    turns_began: Instant,
    before_turns: Option<Glance>,
}

impl<'a> Maintenance<'a> {
    pub(crate) fn new(worker: Worker<'a>) -> Maintenance<'a> {
        let (now, Worker { carrier, processor, .. }) = (Instant::now(), &worker);
        carrier.switches_until_maintenance.set(0);
        Maintenance {
            budget: PollBudget::new(now, processor.queue.span(&carrier.key)),
            naps: processor.naps.load(Relaxed),
            front_moved: now,
            front_position: 0,
            light_first: LightFirst::default(),
            ticks_alone: 0,
            turns_began: now,
            before_turns: None,
            worker,
        }
    }

    pub(crate) fn run(&mut self) {
        let Worker { scheduler, processor, .. } = self.worker;
        self.worker.carrier.switches_until_maintenance.set(SWITCHES_BETWEEN_MAINTENANCE);
        let now = Instant::now();
        let turns = self.end_turns(now);
        let by_monitor = processor.maintenance_due.load(Relaxed);
        if by_monitor {
            processor.maintenance_due.store(false, Relaxed);
            processor.slice_spent.store(false, Relaxed);
            self.worker.refresh_if_asked();
            if scheduler.is_extra(processor) && !scheduler.oversubscription.is_on() {
                scheduler.vacate(processor, processor.queue.glance());
                return;
            }
            self.even_out();
            self.seek_favour();
        }

        let mut has_arrivals = self.worker.take_injected();
        if processor.queue.glance().len > QUEUE_FITS_THE_CACHE {
            processor.queue.note_cold(&self.worker.carrier.key);
        }
        if self.worker.poller.is_timer_due(now) {
            self.worker.fire_timers();
            has_arrivals = true;
        }
        if let Some(enough) = self.take_poll(now, turns.were_long) {
            let sockets = self.between_turns(|it| it.poll_sockets(enough));
            self.budget.note_events(sockets);
            has_arrivals |= sockets != 0;
        }
        self.bound_chain(now, has_arrivals);
        if self.light_first.is_needed_after(turns) {
            self.let_light_threads_pass(turns);
        }
    }

    /// For a carrier that ran out of work. Its search and its sleep were no thread's turn.
    pub(crate) fn begin_turns(&mut self) {
        self.turns_began = Instant::now();
        self.before_turns = Some(self.worker.processor.queue.glance());
    }

    /// Makes the batch's writes.
    pub(crate) fn flush(&mut self) {
        self.budget.note_writers(self.worker.processor.transfers.load(Relaxed));
        self.between_turns(|it| it.scheduler.driver.flush(it.processor));
    }

    /// Does work that can take as long as a hog's turn, and must not be mistaken for one.
    fn between_turns<R>(&mut self, work: impl FnOnce(&mut Worker<'a>) -> R) -> R {
        let start = Instant::now();
        let result = work(&mut self.worker);
        self.turns_began += start.elapsed();
        result
    }

    fn end_turns(&mut self, now: Instant) -> Turns {
        let Worker { carrier, processor, .. } = self.worker;
        carrier.timed_turn.set(None);
        let glance = processor.queue.glance();
        let elapsed = now - mem::replace(&mut self.turns_began, now);
        let back = processor.queue.span(&carrier.key).back();
        let Some(before) = self.before_turns.replace(glance) else {
            // This carrier has just replaced one that was stuck.
            return Turns { elapsed: LONG_TURN, were_long: true, back };
        };
        let were_long = processor.slice_spent.load(Relaxed)
            || elapsed >= LONG_TURN * glance.threads_run_since(before).max(1) as u32;
        Turns { elapsed, were_long, back }
    }

    #[inline(never)]
    fn let_light_threads_pass(&mut self, turns: Turns) {
        let Worker { carrier, processor, .. } = self.worker;
        if processor.transfers.load(Relaxed) != 0 {
            self.flush();
        }
        let weigh = |thread: &Runnable| match &thread.scheduling {
            state if state.pthread.load(Relaxed).is_null() => Weight::Unknown,
            state if state.heavy_for.load(Relaxed) == 0 => Weight::Light,
            _ => Weight::Heavy,
        };
        let count = self.light_first.plan(&processor.queue, &carrier.key, turns, weigh);
        carrier.switches_until_maintenance.set(count - 1);
        if count == 1 {
            self.begin_turns();
            carrier.timed_turn.set(Some(self.turns_began));
        }
    }

    /// If a poll is due, records it, and returns how many events are enough. A carrier that runs out
    /// of work polls then, so only one that never does has to.
    fn take_poll(&mut self, now: Instant, follows_hog: bool) -> Option<usize> {
        let naps = self.worker.processor.naps.load(Relaxed);
        let queue = self.worker.processor.queue.span(&self.worker.carrier.key);
        if mem::replace(&mut self.naps, naps) != naps {
            self.budget = PollBudget::after_nap(now, queue);
            return None;
        }
        let share = self.budget.take_poll(now, queue);
        let enough = if follows_hog { MOST_EVENTS } else { share? };
        (self.worker.scheduler.needs_a_poller(self.worker.group) && !self.is_surplus())
            .then_some(enough)
    }

    /// Whether enough carriers before this one are awake. It then neither polls nor steals, so that
    /// it runs out of work and rests.
    fn is_surplus(&self) -> bool {
        let Worker { scheduler, processor, group, .. } = self.worker;
        let earlier = (group.index..processor.index).step_by(scheduler.groups.len());
        let awake =
            earlier.filter_map(|it| scheduler.processor(it)).filter(|it| !it.sleeps.load(Relaxed));
        group.is_overstaffed() && awake.count() + group.rest.carriers() >= group.size
    }

    /// Ends a chain of threads that each run next, once it has had its slice or events wait.
    fn bound_chain(&mut self, now: Instant, has_arrivals: bool) {
        let queue = &self.worker.processor.queue;
        let front_position = queue.span(&self.worker.carrier.key).front;
        if front_position != self.front_position {
            self.front_position = front_position;
            self.front_moved = now;
        }
        if has_arrivals || now - self.front_moved >= CHAIN_SLICE {
            queue.demote_next(&self.worker.carrier.key);
        }
    }

    /// Ending a favour interrupts every busy core, so the more there are, the longer a queue must
    /// have been left alone. That keeps it to a few hundred times a second on any machine.
    fn seek_favour(&mut self) {
        let queue = &self.worker.processor.queue;
        self.ticks_alone = if queue.had_stranger() { 0 } else { self.ticks_alone + 1 };
        if self.ticks_alone >= 2 * self.worker.scheduler.processors_in_use.load(Relaxed) as u64
            && membarrier::is_heavy_quick()
        {
            queue.favour(&self.worker.carrier.key);
        }
    }

    /// A carrier that always has a little work never searches, so it helps from here.
    fn even_out(&mut self) {
        let Some(other) = self.worker.pick_victim().filter(|_| !self.is_surplus()) else { return };
        let (ours, theirs) = (self.worker.processor.queue.glance().len, other.queue.glance().len);
        if other.slice_spent.load(Relaxed) {
            self.worker.scheduler.driver.flush(other);
            self.worker.steal_from(other, theirs.saturating_sub(ours / 2).div_ceil(2), End::Front);
        } else if theirs > 2 * ours + 1 {
            // The oldest would have to wait their turn all over again.
            self.worker.steal_from(other, (theirs - ours) / 2, End::Back);
        }
    }
}
