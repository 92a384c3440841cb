//! Returns idle stacks to the OS, and the dead pages of parked threads. After a large burst that takes
//! seconds, for which the monitor cannot look away, so it has a thread of its own.

use std::thread;

use super::sweep::Sweeper;
use crate::context;
use crate::rt::sched::scheduler::Scheduler;
use crate::rt::tuning::SCAVENGE_INTERVAL;
use crate::sys::membarrier;

pub(crate) fn main(scheduler: &Scheduler) {
    // The first one takes milliseconds, which nothing else here can spare.
    membarrier::heavy();
    let mut sweeper = Sweeper::new();
    loop {
        scheduler.scavenger.wait();
        let mut is_cache_warm = true;
        loop {
            scheduler.scavenger.take();
            thread::sleep(SCAVENGE_INTERVAL);
            let was_busy = scheduler.scavenger.take();
            if !was_busy && is_cache_warm {
                scheduler.refresh_carriers();
            }
            is_cache_warm = was_busy;
            let has_swept = sweeper.sweep();
            if !context::trim() && has_swept && !was_busy {
                break;
            }
        }
    }
}
