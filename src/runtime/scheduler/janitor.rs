//! Returns idle stacks to the OS. After a large burst that takes seconds, for which the monitor
//! cannot look away, so it has a thread of its own.

use std::thread;
use std::time::Duration;

use super::{Scheduler, barrier};
use crate::context;

/// A stack goes back once it has sat unused from one round to the next.
const INTERVAL: Duration = Duration::from_millis(1500);

pub(super) fn main(scheduler: &Scheduler) {
    // The first one takes milliseconds, which nothing else here can spare.
    barrier::heavy();
    loop {
        scheduler.janitor.wait();
        let mut is_cache_warm = true;
        loop {
            scheduler.janitor.has_rung();
            thread::sleep(INTERVAL);
            let was_busy = scheduler.janitor.has_rung();
            if !was_busy && is_cache_warm {
                scheduler.refresh_carriers();
            }
            is_cache_warm = was_busy;
            if !context::trim() && !was_busy {
                break;
            }
        }
    }
}
