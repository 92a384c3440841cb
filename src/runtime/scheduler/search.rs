//! How a carrier finds its next thread: in its own queue, the injector, another processor's queue,
//! and at last by sleeping in the reactor or on standby.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use super::carrier::Carrier;
use super::chores::Rota;
use super::processor::Processor;
use super::run_queue::{End, Glance};
use super::runnable::Runnable;
use super::{Scheduler, switch};
use crate::runtime::io::{Causes, Events};

/// A thief takes only threads that would otherwise wait longer than this. Moving one costs cache
/// misses on both cores, and separates it from the threads that it talks to.
const PATIENCE: Duration = Duration::from_micros(20);

const STEADY_BACKLOG: usize = 4;

/// Each look at a queue costs its owner a cache miss.
const BETWEEN_LOOKS: Duration = Duration::from_micros(3);

/// How long a carrier looks for more work after it got some from elsewhere, or was woken for it.
/// Being woken again would cost the waker a system call, and the work several times this.
const SEARCH_TIME: Duration = Duration::from_micros(40);

const MOST_STOLEN: usize = 256;

const EXTRA_IDLE_MILLIS: u32 = 100;

/// A queue that has had threads waiting at every look since `began`.
struct Stakeout {
    victim: &'static Processor,
    began: Instant,
    first: Glance,
    shortest: usize,
    longest: usize,
}

impl Stakeout {
    fn begin(victim: &'static Processor, now: Instant) -> Stakeout {
        let first = victim.queue.glance();
        Stakeout { victim, began: now, first, shortest: first.len, longest: first.len }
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
            || (watched >= PATIENCE / 2 && expected_wait >= PATIENCE)
            || (watched >= PATIENCE && is_steady)
    }
}

/// A carrier between two threads, for as long as it has one processor.
pub(super) struct Seeker<'a> {
    pub(super) carrier: &'a Carrier,
    pub(super) scheduler: &'static Scheduler,
    pub(super) processor: &'static Processor,
    pub(super) rota: Rota,
    events: Events,
    arrivals: Vec<Runnable>,
    /// Whether this carrier is counted among the searchers.
    is_searching: bool,
    /// Whether its latest work came from another thread, which may well have more.
    expects_more: bool,
}

impl<'a> Seeker<'a> {
    pub(super) fn new(carrier: &'a Carrier) -> Seeker<'a> {
        carrier.switches_until_chores.set(0);
        Seeker {
            carrier,
            scheduler: carrier.scheduler,
            processor: carrier.processor(),
            rota: Rota::new(carrier),
            events: Events::new(),
            arrivals: Vec::with_capacity(MOST_STOLEN),
            is_searching: false,
            expects_more: false,
        }
    }

    /// `None` once the processor is no longer this carrier's.
    pub(super) fn next_thread(&mut self) -> Option<Runnable> {
        let found = self.find();
        self.scheduler.monitor.bell.ring();
        if self.stop_searching() || found.is_none() {
            // Nobody was woken for the work that came meanwhile.
            if !self.scheduler.injector.is_empty() {
                self.scheduler.wake_a_carrier();
            } else if self.processor.queue.glance().len != 0 {
                self.scheduler.call_for_help();
            }
        }
        found
    }

    fn find(&mut self) -> Option<Runnable> {
        let queue = &self.processor.queue;
        while queue.pause(&self.carrier.key) {
            if self.carrier.are_chores_due() {
                self.do_chores();
            }
            if self.processor.batch.len() != 0 {
                self.flush();
            }
            if let Some(thread) = queue.pop(&self.carrier.key) {
                return Some(thread);
            }
            if self.carrier.owned_processor().is_some() && !self.take_injected() && !self.search() {
                self.sleep();
            }
        }
        None
    }

    pub(super) fn take_injected(&mut self) -> bool {
        if self.scheduler.injector.is_empty() {
            return false;
        }
        self.scheduler.injector.take_all(&mut self.arrivals);
        self.keep_arrivals()
    }

    pub(super) fn steal_from(&mut self, victim: &Processor, count: usize, end: End) -> bool {
        victim.queue.steal(count, end, &mut self.arrivals);
        self.carrier.tally.steals.add(self.arrivals.len() as u64);
        self.keep_arrivals()
    }

    fn keep_arrivals(&mut self) -> bool {
        let count = self.arrivals.len();
        self.carrier.enqueue_all(&mut self.arrivals);
        self.arrivals.shrink_to(MOST_STOLEN);
        self.expects_more |= count != 0;
        if count > 1 {
            self.scheduler.call_for_help();
        }
        count != 0
    }

    /// The other processor with the most work waiting, if any has some.
    pub(super) fn busiest_other(&self) -> Option<&'static Processor> {
        if self.processor.is_sentry.load(Relaxed) {
            return None;
        }
        let others =
            self.scheduler.processors().filter(|other| other.index != self.processor.index);
        others.filter(|other| other.has_waiting_work()).max_by_key(|other| other.queue.glance().len)
    }

    /// Looks for work elsewhere, for a short while.
    fn search(&mut self) -> bool {
        // With extras at work the cores are shared, and a spin would take one from them.
        let may_spin = self.scheduler.cores > 1 && !self.scheduler.wants_extras.load(Relaxed);
        let expects_more = mem::take(&mut self.expects_more) && may_spin;
        if self.scheduler.is_overstaffed() || (!expects_more && self.busiest_other().is_none()) {
            return false;
        }
        let most_searchers = self.scheduler.parallelism.div_ceil(2);
        self.is_searching =
            self.is_searching || self.scheduler.idle.start_searching(most_searchers);
        if !self.is_searching {
            return false;
        }
        if may_spin { self.watch_others() } else { self.steal_at_once() }
    }

    fn steal_at_once(&mut self) -> bool {
        self.busiest_other().is_some_and(|victim| self.relieve(victim))
    }

    /// Takes half of what waits at `victim`, or else makes the transfers of one that is stuck.
    fn relieve(&mut self, victim: &Processor) -> bool {
        let queued = victim.queue.glance().len;
        if queued != 0 {
            return self.steal_from(victim, queued.div_ceil(2), End::Front);
        }
        let is_stranded = victim.slice_spent.load(Relaxed) && victim.batch.len() != 0;
        if is_stranded {
            victim.batch.flush();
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
            watched = watched.or_else(|| self.busiest_other().map(|it| Stakeout::begin(it, now)));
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
            let Some(stakeout) = &mut watched else { continue };
            let victim = stakeout.victim;
            last_victim = Some(victim);
            if stakeout.is_worth_stealing(now) && self.relieve(victim) {
                victim.note_theft();
                return true;
            }
            watched = watched.filter(|_| victim.has_waiting_work());
        }
        last_victim.inspect(|victim| victim.note_futile_search());
        false
    }

    fn stop_searching(&mut self) -> bool {
        let was_searching = mem::take(&mut self.is_searching);
        if was_searching {
            self.scheduler.idle.stop_searching();
        }
        was_searching
    }

    fn sleep(&mut self) {
        let scheduler = self.scheduler;
        self.refresh_if_asked();
        self.carrier.wear_idle_mask();
        let is_extra = scheduler.is_extra(self.processor);

        let may_stand_by = !is_extra && scheduler.standby.has_room(scheduler.most_on_standby());
        let is_wanted = !scheduler.is_overstaffed();
        // Nobody polls from the standby, so a carrier that is wanted looks once before it goes there.
        if may_stand_by && is_wanted && self.poll_for_work() {
            return;
        }
        // Joined before it counts as a sleeper, so that a wake-up meant for it is sent there.
        let stands_by = may_stand_by && scheduler.standby.join(scheduler.most_on_standby());
        // A nap puts off the next poll among the chores, so it must have been one.
        if is_wanted || !stands_by {
            self.processor.note_nap();
        }
        self.stop_searching();
        // From here on a signal handler's wakes go to the injector, and so end the sleep.
        switch::forget_carrier();
        self.processor.sleeps.store(true, Relaxed);
        scheduler.idle.start_sleeping();
        let has_no_work = scheduler.injector.is_empty() && self.processor.queue.glance().len == 0;
        let causes = if stands_by {
            Some(Causes { woken: scheduler.standby.leave(has_no_work), ..Causes::default() })
        } else {
            let timeout = is_extra.then_some(EXTRA_IDLE_MILLIS);
            has_no_work.then(|| scheduler.reactor.poll(&mut self.events, timeout))
        };
        scheduler.idle.stop_sleeping();
        self.processor.sleeps.store(false, Relaxed);
        switch::remember_carrier(self.carrier);

        let Some(causes) = causes else { return };
        let sockets = self.act_on(causes);
        if causes.broadcast {
            // Until all have answered, every poll returns at once.
            thread::yield_now();
        } else if is_extra && sockets == 0 && !causes.woken && !causes.alarm {
            scheduler.vacate(self.processor, self.processor.queue.glance());
        }
    }

    /// Polls unless another carrier sleeps in the reactor, and says whether that gave it work.
    fn poll_for_work(&mut self) -> bool {
        if !self.scheduler.needs_a_poller() {
            return false;
        }
        self.processor.note_nap();
        self.poll_sockets(1);
        self.processor.queue.glance().len != 0
    }

    /// Picks up socket events without waiting, until it has `enough`. Returns how many it took.
    pub(super) fn poll_sockets(&mut self, enough: usize) -> usize {
        let mut sockets = 0;
        loop {
            let causes = self.scheduler.reactor.poll(&mut self.events, Some(0));
            let found = self.act_on(causes);
            sockets += found;
            if found == 0 || sockets >= enough || !self.scheduler.reactor.has_backlog() {
                return sockets;
            }
        }
    }

    pub(super) fn fire_timers(&self) {
        self.scheduler.fire_timers();
        self.processor.queue.note_cold(&self.carrier.key);
    }

    fn act_on(&mut self, causes: Causes) -> usize {
        if causes.woken {
            self.stop_searching();
            self.is_searching = true;
        }
        if causes.alarm {
            self.fire_timers();
        }
        let sockets = self.scheduler.reactor.dispatch(&mut self.events);
        if sockets > 1 {
            self.processor.queue.note_cold(&self.carrier.key);
        }
        sockets
    }
}
