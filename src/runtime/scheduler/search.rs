//! How a carrier finds its next thread: in its own queue, the injector, another processor's queue,
//! and at last by sleeping in the reactor.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use super::carrier::Carrier;
use super::chores::Rota;
use super::processor::Processor;
use super::runnable::Runnable;
use super::{Scheduler, switch};
use crate::runtime::io::Events;

/// A thief takes only threads that would otherwise wait longer than this. Moving one costs cache
/// misses on both cores, and separates it from the threads that it talks to.
const PATIENCE: Duration = Duration::from_micros(4);

/// How long a carrier looks for more work after it got some from elsewhere, or was woken for it.
/// Being woken again would cost the waker a system call, and the work several times this.
const SEARCH_TIME: Duration = Duration::from_micros(30);

/// A busy carrier polls seldom, so it takes more events at a time than one that has run dry.
const MOST_POLLED: usize = 256;

const MOST_STOLEN: usize = 256;

const EXTRA_IDLE_MILLIS: u32 = 100;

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
            rota: Rota::new(carrier.processor().naps.load(Relaxed)),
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
            if !self.scheduler.injector.is_empty() || self.processor.queue.glance().len != 0 {
                self.scheduler.wake_a_carrier();
            }
        }
        found
    }

    fn find(&mut self) -> Option<Runnable> {
        let queue = &self.processor.queue;
        while queue.pause(self.carrier.id) {
            if self.carrier.are_chores_due() {
                self.do_chores();
            }
            if self.processor.batch.len() != 0 {
                self.processor.batch.flush();
            }
            if let Some(thread) = queue.pop(self.carrier.id) {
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

    pub(super) fn steal_from(&mut self, victim: &Processor, count: usize) -> bool {
        victim.queue.steal(count, &mut self.arrivals);
        self.carrier.tally.steals.add(self.arrivals.len() as u64);
        self.keep_arrivals()
    }

    fn keep_arrivals(&mut self) -> bool {
        let count = self.arrivals.len();
        self.carrier.enqueue_all(&mut self.arrivals);
        self.arrivals.shrink_to(MOST_STOLEN);
        self.expects_more |= count != 0;
        if count > 1 {
            self.scheduler.wake_a_carrier();
        }
        count != 0
    }

    /// The other processor with the most work waiting, if any has some.
    pub(super) fn busiest_other(&self) -> Option<&'static Processor> {
        let others =
            self.scheduler.processors().filter(|other| other.index != self.processor.index);
        others.filter(|other| other.has_waiting_work()).max_by_key(|other| other.queue.glance().len)
    }

    /// Looks for work elsewhere, for a short while.
    fn search(&mut self) -> bool {
        // With extras at work the cores are shared, and a spin would take one from them.
        let may_spin = self.scheduler.cores > 1 && !self.scheduler.wants_extras.load(Relaxed);
        let expects_more = mem::take(&mut self.expects_more) && may_spin;
        if !expects_more && self.busiest_other().is_none() {
            return false;
        }
        let most_searchers = self.scheduler.parallelism.div_ceil(2);
        self.is_searching =
            self.is_searching || self.scheduler.idle.start_searching(most_searchers);
        if !self.is_searching {
            return false;
        }
        let start = Instant::now();
        loop {
            let sighting = self.busiest_other().map(|victim| (victim, victim.queue.glance()));
            if may_spin {
                self.wait_for_injector(PATIENCE);
            }
            if self.take_injected() {
                return true;
            }
            if let Some((victim, before)) = sighting {
                let now = victim.queue.glance();
                let served = now.threads_run_since(before);
                if now.len > served && self.steal_from(victim, now.len.div_ceil(2)) {
                    if served == 0 {
                        victim.reward_eagerness();
                    }
                    return true;
                }
                if victim.slice_spent.load(Relaxed) && victim.batch.len() != 0 {
                    victim.batch.flush();
                    return true;
                }
            }
            if !may_spin || start.elapsed() >= SEARCH_TIME {
                return false;
            }
        }
    }

    fn wait_for_injector(&self, limit: Duration) {
        let start = Instant::now();
        while self.scheduler.injector.is_empty() && start.elapsed() < limit {
            (0..8).for_each(|_| hint::spin_loop());
        }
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
        self.carrier.set_signal_mask(scheduler.idle_signal_mask.get());
        let is_extra = scheduler.is_extra(self.processor);
        self.processor.naps.store(self.processor.naps.load(Relaxed) + 1, Relaxed);

        self.stop_searching();
        // From here on a signal handler's wakes go to the injector, and so end the sleep.
        switch::forget_carrier();
        scheduler.idle.start_sleeping();
        let has_no_work = scheduler.injector.is_empty() && self.processor.queue.glance().len == 0;
        let signals = has_no_work.then(|| {
            scheduler.reactor.poll(&mut self.events, is_extra.then_some(EXTRA_IDLE_MILLIS))
        });
        scheduler.idle.stop_sleeping();
        switch::remember_carrier(self.carrier);

        let Some(signals) = signals else { return };
        let sockets = self.act_on(signals);
        if signals.broadcast {
            // Until all have answered, every poll returns at once.
            thread::yield_now();
        } else if is_extra && sockets == 0 && !signals.woken && !signals.alarm {
            scheduler.vacate(self.processor, self.processor.queue.glance());
        }
    }

    /// Picks up socket events without waiting. Says whether there were any.
    pub(super) fn poll_sockets(&mut self) -> bool {
        let mut sockets = 0;
        loop {
            let signals = self.scheduler.reactor.poll(&mut self.events, Some(0));
            let found = self.act_on(signals);
            sockets += found;
            if found < Events::CAPACITY || sockets >= MOST_POLLED {
                return sockets != 0;
            }
        }
    }

    fn act_on(&mut self, signals: crate::runtime::io::Signals) -> usize {
        if signals.woken {
            self.stop_searching();
            self.is_searching = true;
        }
        if signals.alarm {
            self.scheduler.fire_timers();
        }
        self.scheduler.reactor.dispatch(&mut self.events)
    }
}
