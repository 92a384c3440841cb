//! Switches among so many threads that their starts and ends would outweigh them.

use super::basic::{start, total};
use crate::rt::sync::Barrier;
use crate::rt::thread;
use harness::Job;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// Times `size` turns of each thread, from when all have started until just before any ends.
pub fn live_yield(job: Job) {
    static BEGAN: OnceLock<Instant> = OnceLock::new();
    static ENDED: OnceLock<Instant> = OnceLock::new();
    static DONE: AtomicUsize = AtomicUsize::new(0);
    let (turns, barrier) = (job.size.max(1) as u64, Arc::new(Barrier::new(job.threads)));
    let sum = total(start(job, move || {
        barrier.wait();
        BEGAN.get_or_init(Instant::now);
        // The last turn ends at the barrier, not with a yield.
        let sum = (1..turns).inspect(|_| thread::yield_now()).sum::<u64>() + turns;
        if DONE.fetch_add(1, Relaxed) + 1 == job.threads {
            ENDED.get_or_init(Instant::now);
        }
        barrier.wait();
        sum
    }));
    harness::report(turns, sum, *ENDED.wait() - *BEGAN.wait(), &[]);
}
