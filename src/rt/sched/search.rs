//! What a carrier does when it has no work: it looks at other queues for a while, and then sleeps.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{hint, mem, thread};

use super::driver::Causes;
use super::processor::Processor;
use super::run_queue::{End, Glance};
use super::worker::Worker;
use crate::rt::task::cost::Cost;
use crate::rt::tuning::{
    BETWEEN_LOOKS, EXTRA_IDLE_MILLIS, SEARCH_TIME, STEADY_BACKLOG, WORTH_STEALING,
};

/// A queue that has had threads waiting at every look since `began`.
struct WatchedQueue {
    victim: &'static Processor,
    began: Instant,
    first: Glance,
    shortest: usize,
    longest: usize,
}

impl WatchedQueue {
    fn begin(victim: &'static Processor, now: Instant) -> WatchedQueue {
        let first = victim.queue.glance();
        WatchedQueue { victim, began: now, first, shortest: first.len, longest: first.len }
    }

    /// Whether the last thread in the queue will wait long, going by the pace so far, or the queue
    /// refills as fast as it is served.
    fn is_worth_stealing(&mut self, now: Instant) -> bool {
        let (latest, watched) = (self.victim.queue.glance(), now - self.began);
        self.shortest = self.shortest.min(latest.len);
        self.longest = self.longest.max(latest.len);
        let served = latest.threads_run_since(self.first);
        let expected_wait = watched.mul_f32(latest.len.max(1) as f32 / (served + 1) as f32);
        let is_steady = self.shortest >= STEADY_BACKLOG.max(self.longest * 3 / 4);
        self.victim.slice_spent.load(Relaxed)
            || (watched >= WORTH_STEALING / 2 && expected_wait >= WORTH_STEALING)
            || (watched >= WORTH_STEALING && is_steady)
    }
}

impl Worker<'_> {
    /// Looks for work elsewhere, for a short while.
    pub(crate) fn search(&mut self) -> bool {
        // With extras at work the cores are shared, and a spin would take one from them.
        let may_spin = self.scheduler.cores > 1 && !self.scheduler.oversubscription.is_on();
        let expects_more = mem::take(&mut self.expects_more);
        if self.is_fed_briskly {
            self.is_fed_briskly = expects_more && self.make_way_for_feeder();
            if self.is_fed_briskly {
                return true;
            }
        }
        let expects_more = expects_more && may_spin;
        if self.group.is_overstaffed() || (!expects_more && self.pick_victim().is_none()) {
            return false;
        }
        if !self.start_searching() {
            return false;
        }
        if may_spin { self.watch_others() } else { self.steal_at_once() }
    }

    fn start_searching(&mut self) -> bool {
        let most_searchers = self.group.size.div_ceil(2);
        self.is_searching = self.is_searching || self.group.idle.start_searching(most_searchers);
        self.is_searching
    }

    /// On one core, a wake-up would take the core from the OS thread that hands out work, for each piece.
    /// Nobody wakes a searcher, so that thread gets on with it until it waits.
    fn make_way_for_feeder(&mut self) -> bool {
        self.start_searching() && {
            self.carrier.shed_thread_mask();
            thread::yield_now();
            self.take_injected()
        }
    }

    fn steal_at_once(&mut self) -> bool {
        self.pick_victim().is_some_and(|victim| self.relieve(victim))
    }

    /// Takes half of what waits at `victim`, or else makes the transfers of one that is stuck.
    fn relieve(&mut self, victim: &Processor) -> bool {
        let queued = victim.queue.glance().len;
        if queued != 0 {
            return self.steal_from(victim, queued.div_ceil(2), End::Front);
        }
        let is_stranded = victim.slice_spent.load(Relaxed) && victim.transfers.load(Relaxed) != 0;
        if is_stranded {
            self.scheduler.driver.flush(victim);
        }
        is_stranded
    }

    /// Spins until there are socket events, injected threads, or queued ones that would wait long.
    fn watch_others(&mut self) -> bool {
        let start = Instant::now();
        let (mut now, mut watched, mut last_victim) = (start, None, None);
        while now - start < SEARCH_TIME {
            if self.poll_for_work() {
                return true;
            }
            watched = watched.or_else(|| self.pick_victim().map(|it| WatchedQueue::begin(it, now)));
            let next_look = now + BETWEEN_LOOKS;
            while now < next_look {
                if self.take_injected() {
                    return true;
                }
                self.carrier.shed_thread_mask();
                // Long enough for a busy spawner to push several, without losing the cache line.
                (0..32).for_each(|_| hint::spin_loop());
                now = Instant::now();
            }
            let Some(queue) = &mut watched else { continue };
            let victim = queue.victim;
            last_victim = Some(victim);
            if queue.is_worth_stealing(now) && self.relieve(victim) {
                victim.note_theft();
                return true;
            }
            watched = watched.filter(|_| victim.has_waiting_work());
        }
        last_victim.inspect(|victim| victim.note_futile_search());
        false
    }

    pub(crate) fn sleep(&mut self) {
        let Worker { carrier, scheduler, group, .. } = *self;
        self.refresh_if_asked();
        self.carrier.wear_idle_mask();
        let is_extra = scheduler.is_extra(self.processor);

        let may_stand_by = !is_extra && group.standby.has_room(group.most_on_standby());
        let is_wanted = !group.is_overstaffed();
        // Nobody polls from the standby, so a carrier that is wanted looks once before it goes there.
        if may_stand_by && is_wanted && self.poll_for_work() {
            return;
        }
        // Joined before it counts as a sleeper, so that a wake-up meant for it is sent there.
        let stands_by = may_stand_by && group.standby.join(group.most_on_standby());
        // A nap puts off the next poll in maintenance, so it must have been one.
        if is_wanted || !stands_by {
            self.processor.note_nap();
        }
        self.stop_searching();
        let began = (scheduler.cores == 1 && !is_extra).then(Instant::now);
        // From here on a signal handler's wakes go to the injector, and so end the sleep.
        let causes = carrier.set_findable_during(false, || {
            self.processor.sleeps.store(true, Relaxed);
            group.idle.start_sleeping();
            scheduler.sleepy_groups.add(group.index);
            let has_no_work =
                scheduler.injector.is_empty() && self.processor.queue.glance().len == 0;
            if has_no_work && scheduler.monitor.is_set() {
                self.let_monitor_sleep_on();
            }
            let causes = if stands_by {
                Some(Causes { woken: group.standby.leave(has_no_work), ..Causes::default() })
            } else {
                has_no_work.then(|| self.poller.wait(is_extra.then_some(EXTRA_IDLE_MILLIS)))
            };
            group.idle.stop_sleeping();
            self.processor.sleeps.store(false, Relaxed);
            causes
        });

        let Some(causes) = causes else { return };
        if !mem::replace(&mut self.is_kept_awake, causes.broadcast) {
            Cost::Wake.note();
        }
        self.is_fed_briskly = causes.woken && began.is_some_and(|it| it.elapsed() < SEARCH_TIME);
        let sockets = self.act_on(causes);
        if !causes.woken && !scheduler.injector.is_empty() {
            scheduler.wake_a_carrier();
        }
        if causes.broadcast {
            // Until all have answered, every poll returns at once.
            thread::yield_now();
        } else if is_extra && sockets == 0 && !causes.woken && !causes.alarm {
            scheduler.vacate(self.processor, self.processor.queue.glance());
        }
    }

    /// Does what the monitor would have done at its look, or else leaves it to wake.
    fn let_monitor_sleep_on(&self) {
        let Worker { carrier, scheduler, processor, .. } = *self;
        processor.allow_another_try();
        scheduler.scavenger.notify();
        scheduler.monitor.note_rest(carrier.take_need_for_review(), || scheduler.is_idle());
    }

    /// Polls unless another carrier sleeps in the poller, and says whether that gave it work.
    fn poll_for_work(&mut self) -> bool {
        if !self.scheduler.needs_a_poller(self.group) {
            return false;
        }
        self.processor.note_nap();
        self.poll_sockets(1);
        self.processor.queue.glance().len != 0
    }
}
