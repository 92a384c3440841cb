//! A carrier's life, from its start to its retirement.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::carrier::{Carrier, Role, retire};
use super::maintenance::Maintenance;
use super::scheduler::Scheduler;
use super::spares::CarrierHandle;
use super::worker::Worker;
use crate::context::Host;
use crate::rt::task::pin::Pin;
use crate::rt::task::runnable::Runnable;
use crate::rt::tuning::{KEEP_SPARE, LONGEST_TICK};
use crate::sys::procfs::{self, OsThread};
use crate::sys::{futex, os_thread};

pub(crate) fn main(scheduler: &'static Scheduler, handle: Arc<CarrierHandle>) {
    let _never_unmounts = Pin::new();
    let os_thread = handle.os_thread.get_or_init(OsThread::current);
    let host = Host::new(handle.housekeeping.clone());
    let await_processor = || scheduler.processor(scheduler.spares.await_assignment(&handle)?);
    let Some(first) = await_processor() else { return };
    let carrier = Carrier::new(scheduler, handle.id, host, first);
    let _listing = carrier.metrics.list(handle.id, os_thread.id());
    loop {
        carrier.set_findable_during(true, || work(&carrier));
        carrier.end_pinned_stay();
        carrier.release_caches();
        scheduler.scavenger.notify();
        scheduler.spinners.note_return(handle.id);
        if let Role::Bound { has_strangers_children } = carrier.role.get() {
            return linger(&carrier, has_strangers_children);
        }
        scheduler.spares.put_back(handle.clone());
        let Some(next) = await_processor() else { return };
        carrier.processor.set(next);
    }
}

/// For a carrier whose bound thread has ended. Returns when its OS thread may exit.
#[cold]
fn linger(carrier: &Carrier, has_strangers_children: bool) {
    os_thread::count_as_own(true);
    // The monitor finds it asleep in a turn, and gives the processor to another.
    while carrier.owned_processor().is_some() {
        futex::sleep(LONGEST_TICK);
    }
    // A child with a parent-death signal would be killed by this thread's exit.
    while has_strangers_children && procfs::calling_thread_has_children() {
        futex::sleep(KEEP_SPARE);
    }
}

/// Runs threads until the processor is lost, or one has kept the carrier.
fn work(carrier: &Carrier) {
    let mut maintenance = Maintenance::new(Worker::new(carrier));
    let Worker { scheduler, processor, .. } = maintenance.worker;
    loop {
        let found = find_thread(&mut maintenance);
        scheduler.monitor.note_work();
        if maintenance.worker.stop_searching() || found.is_none() {
            // Nobody was woken for the work that came meanwhile.
            if !scheduler.injector.is_empty() {
                scheduler.wake_a_carrier();
            } else if processor.queue.glance().len != 0 {
                scheduler.call_for_help(processor);
            }
        }
        let Some(thread) = found else { break };
        carrier.run_from(thread);
        carrier.ended.take().into_iter().for_each(retire);
        if carrier.role.get() != Role::Shared {
            return;
        }
    }
    // The last thread may have added a transfer after the new owner looked.
    scheduler.driver.flush(processor);
}

/// Looks in the carrier's own queue, the injector and other queues, and at last sleeps. `None` once
/// the processor is no longer this carrier's.
fn find_thread(maintenance: &mut Maintenance<'_>) -> Option<Runnable> {
    let Worker { carrier, processor, .. } = maintenance.worker;
    while processor.queue.pause(&carrier.key) {
        if carrier.is_maintenance_due() {
            maintenance.run();
        }
        if processor.transfers.load(Relaxed) != 0 {
            maintenance.flush();
        }
        if let Some(thread) = processor.queue.pop(&carrier.key) {
            return Some(thread);
        }
        let worker = &mut maintenance.worker;
        if carrier.owned_processor().is_some() && !worker.take_injected() {
            if !worker.search() {
                worker.sleep();
            }
            maintenance.begin_turns();
        }
    }
    None
}
