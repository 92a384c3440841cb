//! Decides which writes wait for others', and for how long.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::batch::Batch;
use super::driver::{DRIVER, IoDriver};
use super::watch::Watch;
use crate::driver::transfer::Transfer;
use crate::rt::sched::processor::Processor;
use crate::rt::sched::with_carrier;
use crate::rt::task::pin::can_unmount;
use crate::rt::tuning::{BATCHED_AMONG, LARGEST_BATCHED, LONGEST_GATHERING};

/// Makes a write without waiting for the socket: in the caller's batch, if that pays.
#[inline(always)]
pub(crate) fn transfer(mut transfer: Transfer<'_>, watch: &Watch) -> io::Result<usize> {
    let Some((driver, processor)) = join_batch(&transfer) else { return transfer.attempt() };
    let could_pass = driver.reactor.shards[processor.group.index].has_backlog();
    let doubt = could_pass.then(|| watch.doubt(transfer.fd)).flatten();
    driver.batch(processor).perform(transfer, doubt, &processor.transfers)
}

/// The processor whose batch the caller should add its transfer to, if others are likely to join it.
#[inline(always)]
fn join_batch(transfer: &Transfer<'_>) -> Option<(&'static IoDriver, &'static Processor)> {
    with_carrier(|carrier| {
        // The next thread would be likely to hold the batch up for a long time.
        let carrier = carrier.filter(|it| !it.scheduler.oversubscription.is_on())?;
        let (processor, driver) = (carrier.owned_processor()?, &**DRIVER.get()?);
        let len = processor.transfers.load(Relaxed);
        if !BATCHED_AMONG.contains(&(len + processor.queue.glance().len))
            || transfer.len() > LARGEST_BATCHED
            || !can_unmount()
        {
            return None;
        }
        let now = Instant::now();
        if len == 0 {
            carrier.batch_began.set(now);
        } else if len + 1 >= Batch::CAPACITY || now - carrier.batch_began.get() >= LONGEST_GATHERING
        {
            carrier.switches_until_maintenance.set(0);
        }
        Some((driver, processor))
    })
}
