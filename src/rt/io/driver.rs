//! Gives the scheduler its timers, sockets and batches.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::batch::Batch;
use super::reactor::{REACTOR, Reactor};
use crate::driver::Backend;
use crate::driver::alarm::Alarm;
use crate::rt::sched::driver::{Driver, Poller};
use crate::rt::sched::monitor_alarm::Clock;
use crate::rt::sched::processor::Processor;
use crate::rt::thread::events::{self, Notice};
use crate::rt::time::timers::TIMERS;

pub(crate) static DRIVER: OnceLock<Arc<IoDriver>> = OnceLock::new();

pub(crate) struct IoDriver {
    pub(crate) reactor: Arc<Reactor>,
    backend: Backend,
    /// By the index of the processor.
    batches: Box<[OnceLock<Box<Batch>>]>,
}

impl IoDriver {
    pub(crate) fn new(reactor: Reactor, backend: Backend, processors: usize) -> IoDriver {
        let batches = (0..processors).map(|_| OnceLock::new()).collect();
        IoDriver { reactor: Arc::new(reactor), backend, batches }
    }

    /// Makes it the one that threads use.
    pub(crate) fn publish(self: Arc<Self>) {
        TIMERS.get_or_init(|| self.reactor.timers.clone());
        REACTOR.get_or_init(|| self.reactor.clone());
        DRIVER.get_or_init(|| self);
    }

    #[inline]
    pub(crate) fn batch(&self, processor: &Processor) -> &Batch {
        let batch = &self.batches[processor.index];
        let make = || {
            crate::rt::task::pin::pinned(|| {
                batch.get_or_init(|| Box::new(Batch::new(self.backend)))
            })
        };
        batch.get().unwrap_or_else(make)
    }
}

impl Clock for Alarm {
    fn set(&self, delay: Option<Duration>) {
        delay.map_or_else(|| self.switch_off(), |delay| self.ring_after(delay));
    }

    fn wait(&self) {
        self.await_ring();
    }
}

impl Driver for IoDriver {
    fn poller(&self, group: usize) -> Box<dyn Poller + '_> {
        Box::new(self.reactor.poller(group))
    }

    fn wake_one(&self, group: usize) {
        self.reactor.shards[group].wake.raise();
    }

    fn set_broadcast(&self, group: usize, is_on: bool) {
        self.reactor.shards[group].set_broadcast(is_on);
    }

    fn has_sockets(&self, group: usize) -> bool {
        self.reactor.shards[group].has_sockets()
    }

    fn report_no_carrier(&self, error: &io::Error) {
        events::failed(Notice::NoCarrier(error));
    }

    fn flush(&self, processor: &Processor) {
        self.batches[processor.index].get().inspect(|batch| batch.flush(&processor.transfers));
    }
}
