//! Finds the virtual threads while the program runs on.
//!
//! No list of threads is kept, since spawns would pay for it. A thread that has started occupies a
//! stack, and one that has not is in a queue. Those places hold bare pointers, so while a census is
//! open the threads that end are not freed.

use std::ptr::NonNull;

use crate::context;
use crate::rt::sched::metrics::{self, CarrierView, Totals};
use crate::rt::sched::scheduler::{DEFERRED_FREE, Scheduler, scheduler};
use crate::rt::task::header::TaskRef;
use crate::rt::task::lock::Lock;
use crate::rt::task::runnable::Runnable;
use crate::rt::thread::record::ThreadRef;

/// Held by whoever has emptied the injector to look at it, so that another observer waits.
static BORROWING_INJECTOR: Lock<()> = Lock::new(());

/// While one exists, no virtual thread's record is freed.
pub(crate) struct Census(&'static Scheduler);

impl Census {
    /// `None` if there are no virtual threads.
    pub(crate) fn open() -> Option<Census> {
        let scheduler = scheduler()?;
        DEFERRED_FREE.grant();
        Some(Census(scheduler))
    }

    /// `None` if no stack has that number. Otherwise the thread on it, if there is one.
    pub(crate) fn thread_on(&self, stack: usize) -> Option<Option<ThreadRef>> {
        // SAFETY: the pointer was read while this census is open.
        let thread =
            |record: NonNull<()>| ThreadRef(unsafe { TaskRef::clone_from_raw(record.cast()) });
        context::argument_of(stack).map(|record| record.map(thread))
    }

    /// Each carrier, and the thread that is mounted on it.
    pub(crate) fn carriers(&self) -> Vec<(CarrierView, Option<ThreadRef>)> {
        // SAFETY: the pointers were read while this census is open.
        let thread = |record| ThreadRef(unsafe { TaskRef::clone_from_raw(record) });
        self.0.carrier_views().into_iter().map(|view| (view, view.mounted.map(thread))).collect()
    }

    /// Every thread that is alive throughout the call, but for any that has not started and is
    /// just then on its way between two queues. In order of their ids.
    pub(crate) fn threads(&self) -> Vec<ThreadRef> {
        // In the order in which threads pass through these places.
        let mut records = Vec::new();
        self.0.visit_injector(|thread| records.push(thread.as_raw()));
        for processor in self.0.processors() {
            // Nothing may be allocated under the queue's lock.
            records.reserve(2 * processor.queue.glance().len + 1024);
            processor.queue.visit(records.capacity() - records.len(), |thread| {
                records.push(thread.as_raw());
            });
        }
        records.extend(self.0.carrier_views().iter().filter_map(|carrier| carrier.mounted));
        context::for_each_argument(0, 1, |record| records.push(record.cast()));

        // SAFETY: the pointers were read while this census is open.
        let thread = |record| ThreadRef(unsafe { TaskRef::clone_from_raw(record) });
        let mut threads: Vec<_> = records.into_iter().map(thread).collect();
        // A bound thread is listed with the platform threads.
        threads.retain(|thread| !thread.is_bound());
        threads.sort_by_cached_key(|thread| thread.id);
        threads.dedup_by_key(|thread| thread.id);
        threads
    }

    /// About one in `stride` of the threads that have started. Consecutive `round`s take turns.
    pub(crate) fn some_started(&self, round: usize, stride: usize) -> Vec<ThreadRef> {
        let mut threads = Vec::new();
        context::for_each_argument(round % stride, stride, |record| {
            // SAFETY: the pointer was read while this census is open.
            threads.push(ThreadRef(unsafe { TaskRef::clone_from_raw(record.cast()) }));
        });
        threads.retain(|thread| !thread.is_bound());
        threads
    }
}

impl Drop for Census {
    fn drop(&mut self) {
        DEFERRED_FREE.revoke().into_iter().for_each(Runnable::retire);
    }
}

impl Scheduler {
    /// The injector can be read only by emptying it, so its threads are taken out and put back.
    fn visit_injector(&self, mut visit: impl FnMut(&Runnable)) {
        let _borrowing = BORROWING_INJECTOR.lock();
        let mut threads = Vec::new();
        self.injector.take_all(&mut threads);
        for thread in threads {
            visit(&thread);
            self.inject(thread);
        }
    }
}

/// How many threads wait for a carrier.
pub(crate) fn runnable() -> usize {
    let Some(scheduler) = scheduler() else { return 0 };
    let mut count = 0;
    scheduler.visit_injector(|_| count += 1);
    count + scheduler.processors().map(|processor| processor.queue.glance().len).sum::<usize>()
}

/// The carriers, in order of their ids.
pub(crate) fn carriers() -> Vec<CarrierView> {
    scheduler().map(Scheduler::carrier_views).unwrap_or_default()
}

pub(crate) fn totals() -> Totals {
    scheduler().map(|it| metrics::totals(|| it.idle_mask.outside_spawns())).unwrap_or_default()
}
