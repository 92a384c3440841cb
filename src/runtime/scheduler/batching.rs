//! Decides which transfers wait for others', and for how long.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Scheduler;
use super::switch::with_carrier;
use crate::driver::Backend;
use crate::driver::transfer::Direction;
use crate::runtime::can_unmount;
use crate::runtime::io::Batch;

/// A smaller batch saves less than it costs to hide its threads from other carriers.
const FEWEST_OTHERS: usize = 4;

/// After its transfer a thread goes to the back of the queue. Behind more, it would wait long, and
/// leave the cache.
const MOST_OTHERS: usize = 512;

/// A transfer that finds the batch this old ends it, so that threads which compute between their
/// calls do not hold back each other's replies.
const LONGEST_GATHERING: Duration = Duration::from_micros(200);

/// The batch that the caller should add its transfer to, if others are likely to join it.
#[inline(always)]
pub(crate) fn batch(direction: Direction) -> Option<&'static Batch> {
    with_carrier(|carrier| {
        let carrier = carrier.filter(|it| it.scheduler.batches(direction))?;
        let processor = carrier.owned_processor()?;
        let len = processor.batch.len();
        let others = len + processor.queue.glance().len;
        if !(FEWEST_OTHERS..=MOST_OTHERS).contains(&others) || !can_unmount() {
            return None;
        }
        let now = Instant::now();
        if len == 0 {
            carrier.batch_began.set(now);
        } else if len + 1 >= Batch::CAPACITY || now - carrier.batch_began.get() >= LONGEST_GATHERING
        {
            carrier.switches_until_chores.set(0);
        }
        Some(&processor.batch)
    })
}

impl Scheduler {
    #[inline(always)]
    fn batches(&self, direction: Direction) -> bool {
        // A batched read saves only part of a system call. That is less than it costs to miss the
        // cache once more, or to hide its thread from an idle carrier that could be called.
        let suits_reads = || {
            self.backend == Backend::Uring
                && self.reactor.has_few_sockets()
                && self.idle.sleepers() <= self.crowding.resting()
        };
        // While there are extras, the next thread is likely to hold the batch up for a long time.
        (direction == Direction::Write || suits_reads()) && !self.wants_extras.load(Relaxed)
    }
}
