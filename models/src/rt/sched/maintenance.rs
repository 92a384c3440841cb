//! The real rounds go by the clock, and would hide a lost wake-up by looking at the injector.

use super::run_queue::VACANT;
use super::worker::Worker;

pub(crate) struct Maintenance<'a> {
    pub(crate) worker: Worker<'a>,
}

impl<'a> Maintenance<'a> {
    pub(crate) fn new(worker: Worker<'a>) -> Maintenance<'a> {
        Maintenance { worker }
    }

    /// Is due only once the model is over, and gives up the processor.
    pub(crate) fn run(&mut self) {
        let queue = &self.worker.processor.queue;
        assert!(queue.transfer(queue.glance().turn, VACANT));
    }

    pub(crate) fn begin_turns(&mut self) {}

    pub(crate) fn flush(&mut self) {}
}
