//! What a busy carrier does every few threads, so that nothing starves behind them.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::barrier;
use super::carrier::Carrier;
use super::round::{Round, distance};
use super::run_queue::{End, Glance};
use super::runnable::Runnable;
use super::search::Seeker;

const SWITCHES_BETWEEN_CHORES: u32 = 128;

/// In a queue no longer than this, prefetching threads costs more than it saves.
const FITS_THE_CACHE: usize = 192;

/// How long threads that wake each other may keep the front of the queue waiting.
const CHAIN_SLICE: Duration = Duration::from_micros(500);

const LONG_TURN: Duration = Duration::from_micros(500);
const MOST_PASSING: usize = 256;

/// When a carrier last did the chores that go by the clock.
pub(super) struct Rota {
    round: Round,
    naps: u64,
    front_moved: Instant,
    front_position: u32,
    /// The position of the first thread that was passed.
    passed_at: Option<u32>,
    /// The monitor's ticks since another thread used the queue.
    ticks_alone: u64,
    /// When the latest turns began, and how the queue looked then.
    turns_began: Instant,
    before_turns: Option<Glance>,
}

impl Rota {
    pub(super) fn new(carrier: &Carrier) -> Rota {
        let (now, processor) = (Instant::now(), carrier.processor());
        Rota {
            round: Round::new(now, processor.queue.span(&carrier.key)),
            naps: processor.naps.load(Relaxed),
            front_moved: now,
            front_position: 0,
            passed_at: None,
            ticks_alone: 0,
            turns_began: now,
            before_turns: None,
        }
    }
}

impl Seeker<'_> {
    pub(super) fn do_chores(&mut self) {
        let Seeker { scheduler, processor, .. } = *self;
        self.carrier.switches_until_chores.set(SWITCHES_BETWEEN_CHORES);
        let now = Instant::now();
        let follows_hog = self.have_turns_been_long(now);
        let by_monitor = processor.chores_due.load(Relaxed);
        if by_monitor {
            processor.chores_due.store(false, Relaxed);
            processor.slice_spent.store(false, Relaxed);
            self.refresh_if_asked();
            if scheduler.is_extra(processor) && !scheduler.wants_extras.load(Relaxed) {
                scheduler.vacate(processor, processor.queue.glance());
                return;
            }
            self.even_out();
            self.seek_favour();
        }

        let mut has_arrivals = self.take_injected();
        let backlog = processor.queue.glance().len;
        if backlog > FITS_THE_CACHE {
            processor.queue.note_cold(&self.carrier.key);
        }
        if scheduler.timers.is_due(now) {
            self.fire_timers();
            has_arrivals = true;
        }
        if let Some(enough) = self.take_poll(now, follows_hog) {
            let sockets = self.between_turns(|it| it.poll_sockets(enough));
            self.rota.round.note_events(sockets);
            has_arrivals |= sockets != 0;
        }
        if follows_hog {
            self.let_pass(processor.queue.glance().len.saturating_sub(backlog));
        }
        self.bound_chain(now, has_arrivals);
    }

    /// Makes the batch's transfers.
    pub(super) fn flush(&mut self) {
        let transfers = self.processor.batch.len();
        let readers = self.between_turns(|it| it.processor.batch.flush());
        self.rota.round.note_writers(transfers.saturating_sub(readers));
        // Readers have waited their turn once, for the event. They are the last in the queue,
        // unless it overflowed, when others pass in their place.
        if readers != 0 {
            self.processor.queue.hoist(&self.carrier.key, readers, |_| true);
        }
    }

    /// Does work that can take as long as a hog's turn, and must not be mistaken for one.
    fn between_turns<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let start = Instant::now();
        let result = work(self);
        self.rota.turns_began += start.elapsed();
        result
    }

    fn have_turns_been_long(&mut self, now: Instant) -> bool {
        let glance = self.processor.queue.glance();
        let then = mem::replace(&mut self.rota.turns_began, now);
        let before = self.rota.before_turns.replace(glance);
        let turns = |before| glance.threads_run_since(before).max(1) as u32;
        // A carrier with no earlier chores has just replaced one that was stuck.
        before.is_none_or(|before| now - then >= LONG_TURN * turns(before))
    }

    /// Behind threads that compute for milliseconds, FIFO order would delay a light one by as many
    /// turns, where the kernel would run it at once. So those that were just woken go first, unless
    /// they are hogs too. The rest of the queue still advances between one such group and the next.
    fn let_pass(&mut self, woken: usize) {
        let queue = &self.processor.queue;
        let front = queue.span(&self.carrier.key).front;
        if self.rota.passed_at.is_none_or(|passed_at| distance(passed_at, front) > 0) {
            let is_light = |thread: &Runnable| !thread.scheduling.is_hog.load(Relaxed);
            self.rota.passed_at =
                (queue.hoist(&self.carrier.key, woken.min(MOST_PASSING), is_light) > 0)
                    .then_some(front);
        }
    }

    /// If a poll is due, records it, and returns how many events are enough. A carrier that runs out
    /// of work polls then, so only one that never does has to.
    fn take_poll(&mut self, now: Instant, follows_hog: bool) -> Option<usize> {
        let naps = self.processor.naps.load(Relaxed);
        let queue = self.processor.queue.span(&self.carrier.key);
        if mem::replace(&mut self.rota.naps, naps) != naps {
            self.rota.round = Round::after_nap(now, queue);
            return None;
        }
        let share = self.rota.round.take_poll(now, queue);
        let enough = if follows_hog { MOST_PASSING } else { share? };
        (self.scheduler.needs_a_poller() && !self.is_surplus()).then_some(enough)
    }

    /// Whether enough carriers before this one are awake. It then neither polls nor steals, so that
    /// it runs out of work and rests.
    fn is_surplus(&self) -> bool {
        let Seeker { scheduler, processor, .. } = *self;
        let awake =
            scheduler.processors().take(processor.index).filter(|it| !it.sleeps.load(Relaxed));
        scheduler.is_overstaffed()
            && awake.count() + scheduler.crowding.resting() >= scheduler.parallelism
    }

    /// Ends a chain of threads that each run next, once it has had its slice or events wait.
    fn bound_chain(&mut self, now: Instant, has_arrivals: bool) {
        let queue = &self.processor.queue;
        let front_position = queue.span(&self.carrier.key).front;
        if front_position != self.rota.front_position {
            self.rota.front_position = front_position;
            self.rota.front_moved = now;
        }
        if has_arrivals || now - self.rota.front_moved >= CHAIN_SLICE {
            queue.demote_next(&self.carrier.key);
        }
    }

    /// Ending a favour interrupts every busy core, so the more there are, the longer a queue must
    /// have been left alone. That keeps it to a few hundred times a second on any machine.
    fn seek_favour(&mut self) {
        let queue = &self.processor.queue;
        self.rota.ticks_alone = if queue.had_stranger() { 0 } else { self.rota.ticks_alone + 1 };
        if self.rota.ticks_alone >= 2 * self.scheduler.staffed.load(Relaxed) as u64
            && barrier::is_heavy_quick()
        {
            queue.favour(&self.carrier.key);
        }
    }

    /// A carrier that always has a little work never searches, so it helps from here.
    fn even_out(&mut self) {
        let Some(other) = self.busiest_other().filter(|_| !self.is_surplus()) else { return };
        let (ours, theirs) = (self.processor.queue.glance().len, other.queue.glance().len);
        if other.slice_spent.load(Relaxed) {
            other.batch.flush();
            self.steal_from(other, theirs.saturating_sub(ours / 2).div_ceil(2), End::Front);
        } else if theirs > 2 * ours + 1 {
            // The oldest would have to wait their turn all over again.
            self.steal_from(other, (theirs - ours) / 2, End::Back);
        }
    }
}
