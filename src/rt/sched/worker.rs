//! A carrier between two threads, and its ways to get more: the injector, other queues, and the driver.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::carrier::Carrier;
use super::driver::{Causes, Poller};
use super::group::Group;
use super::processor::Processor;
use super::run_queue::End;
use super::scheduler::Scheduler;
use crate::rt::task::cost::Cost;
use crate::rt::task::runnable::Runnable;
use crate::rt::tuning::{MOST_STOLEN, VICTIMS_WITHOUT_SPINNING};

/// Lasts for as long as the carrier has one processor.
pub(crate) struct Worker<'a> {
    pub(crate) carrier: &'a Carrier,
    pub(crate) scheduler: &'static Scheduler,
    pub(crate) processor: &'static Processor,
    pub(crate) group: &'static Group,
    pub(crate) poller: Box<dyn Poller>,
    arrivals: Vec<Runnable>,
    random: fastrand::Rng,
    /// Whether this carrier is counted among the searchers.
    pub(crate) is_searching: bool,
    /// Whether its latest work came from another thread, which may well have more.
    pub(crate) expects_more: bool,
    /// Whether there is one core, and another OS thread has work for it almost as soon as it has none.
    pub(crate) is_fed_briskly: bool,
    /// Whether a broadcast ended its latest sleep, and so may prevent the next.
    pub(crate) is_kept_awake: bool,
}

impl<'a> Worker<'a> {
    pub(crate) fn new(carrier: &'a Carrier) -> Worker<'a> {
        let (scheduler, processor) = (carrier.scheduler, carrier.processor());
        Worker {
            carrier,
            scheduler,
            processor,
            group: processor.group,
            poller: scheduler.driver.poller(processor.group.index),
            arrivals: Vec::with_capacity(MOST_STOLEN),
            random: fastrand::Rng::with_seed(carrier.key.id as u64),
            is_searching: false,
            expects_more: false,
            is_fed_briskly: false,
            is_kept_awake: false,
        }
    }

    pub(crate) fn take_injected(&mut self) -> bool {
        if self.scheduler.injector.is_empty() {
            return false;
        }
        self.scheduler.injector.take_all(&mut self.arrivals);
        self.keep_arrivals()
    }

    pub(crate) fn steal_from(&mut self, victim: &Processor, count: usize, end: End) -> bool {
        Cost::Lock.note();
        victim.queue.steal(count, end, &mut self.arrivals);
        self.carrier.metrics.steals.add(self.arrivals.len() as u64);
        self.keep_arrivals()
    }

    fn keep_arrivals(&mut self) -> bool {
        let count = self.arrivals.len();
        self.carrier.enqueue_all(&mut self.arrivals);
        self.arrivals.shrink_to(MOST_STOLEN);
        self.expects_more |= count != 0;
        if count > 1 {
            self.scheduler.call_for_help(self.processor);
        }
        count != 0
    }

    /// Another processor with work waiting: the busier of the one that last called this group for
    /// help, and one at random. So a look costs the same however many there are.
    pub(crate) fn pick_victim(&mut self) -> Option<&'static Processor> {
        let Worker { scheduler, processor: own, .. } = *self;
        let in_use = scheduler.processors_in_use.load(Relaxed);
        if in_use < 2 || own.is_poll_only.load(Relaxed) {
            return None;
        }
        let tries = if scheduler.oversubscription.is_on() { VICTIMS_WITHOUT_SPINNING } else { 1 };
        let at_random = (0..tries).map(|_| (own.index + self.random.usize(1..in_use)) % in_use);
        at_random
            .chain([self.group.caller.load(Relaxed)])
            .inspect(|_| Cost::Scan.note())
            .filter_map(|index| scheduler.processor(index))
            .filter(|other| other.index != own.index && other.has_waiting_work())
            .max_by_key(|other| other.queue.glance().len)
    }

    pub(crate) fn stop_searching(&mut self) -> bool {
        let was_searching = std::mem::take(&mut self.is_searching);
        if was_searching {
            self.group.idle.stop_searching();
        }
        was_searching
    }

    /// Picks up socket events without waiting, until it has `enough`. Returns how many it took.
    pub(crate) fn poll_sockets(&mut self, enough: usize) -> usize {
        let mut sockets = 0;
        loop {
            let causes = self.poller.wait(Some(0));
            let found = self.act_on(causes);
            sockets += found;
            if found == 0 || sockets >= enough || !self.poller.has_backlog() {
                return sockets;
            }
        }
    }

    pub(crate) fn fire_timers(&self) {
        self.poller.fire_timers();
        self.processor.queue.note_cold(&self.carrier.key);
    }

    /// Follows up a poll, and returns the number of sockets' events.
    pub(crate) fn act_on(&mut self, causes: Causes) -> usize {
        if causes.woken {
            self.stop_searching();
            self.is_searching = true;
        }
        if causes.alarm {
            self.fire_timers();
        }
        let sockets = self.poller.dispatch();
        if sockets > 1 {
            self.processor.queue.note_cold(&self.carrier.key);
        }
        sockets
    }

    pub(crate) fn refresh_if_asked(&self) {
        let asked = self.scheduler.refreshes.load(SeqCst);
        if self.processor.refreshed.load(Relaxed) != asked {
            self.carrier.release_caches();
            self.processor.queue.shrink(&self.carrier.key);
            self.processor.refreshed.store(asked, SeqCst);
        }
    }
}
