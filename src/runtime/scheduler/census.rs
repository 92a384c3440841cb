//! Finds the virtual threads, and looks into parked ones, while the program runs on.
//!
//! No list of threads is kept, since spawns would pay for it. A thread that has started occupies a
//! stack, and one that has not is in a queue. Those places hold bare pointers, so while a census is
//! open the threads that end get a [`Reprieve`].

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use super::reprieve::Reprieve;
use super::runnable::{Runnable, Stack};
use super::tally::{self, CarrierView};
use super::{Scheduler, scheduler};
use crate::context;
pub(crate) use crate::context::{Registers, stack_bytes};
use crate::runtime::record::{Record, ThreadRef};
use crate::runtime::survey::Waiting;
use crate::runtime::{Lock, Wait, pinned};

static REPRIEVE: Reprieve<Runnable> = Reprieve::new();

/// Held by whoever has emptied the injector to look at it, so that another observer waits.
static BORROWING_INJECTOR: Lock<()> = Lock::new(());

/// Lets go of a thread that has ended, and that neither a stack nor a carrier points to.
#[inline]
pub(super) fn retire(thread: Runnable) {
    REPRIEVE.retire(thread, Runnable::retire);
}

/// While one exists, no virtual thread's record is freed.
pub(crate) struct Census(&'static Scheduler);

impl Census {
    /// `None` if there are no virtual threads.
    pub(crate) fn open() -> Option<Census> {
        let scheduler = scheduler()?;
        REPRIEVE.grant();
        Some(Census(scheduler))
    }

    /// Each carrier, and the thread that is mounted on it.
    pub(crate) fn carriers(&self) -> Vec<(CarrierView, Option<ThreadRef>)> {
        // SAFETY: the pointers were read while this census is open.
        let thread = |record| unsafe { ThreadRef::clone_from_raw(record) };
        tally::carriers().into_iter().map(|view| (view, view.mounted.map(thread))).collect()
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
        records.extend(tally::carriers().iter().filter_map(|carrier| carrier.mounted));
        context::for_each_argument(|record| records.push(record.cast()));

        // SAFETY: the pointers were read while this census is open.
        let thread = |record| unsafe { ThreadRef::clone_from_raw(record) };
        let mut threads: Vec<_> = records.into_iter().map(thread).collect();
        threads.sort_by_cached_key(|thread| thread.id);
        threads.dedup_by_key(|thread| thread.id);
        threads
    }
}

impl Drop for Census {
    fn drop(&mut self) {
        REPRIEVE.revoke().into_iter().for_each(Runnable::retire);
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

/// Leaves word of the wait for which the calling thread is about to park. Until it runs again
/// nobody else needs its link, unless they have unparked it.
#[inline]
pub(in crate::runtime) fn note_wait(thread: &Record, waiting: &Waiting<&Wait>) {
    thread.scheduling.link.store(ptr::from_ref(waiting).cast_mut().cast(), Relaxed);
}

/// A thread that cannot run for now.
pub(crate) struct Parked<'a> {
    pub(crate) waiting: Waiting,
    /// Where it left off.
    pub(crate) registers: Registers,
    /// The used part of its stack, which starts at the stack pointer.
    pub(crate) stack: context::StackView<'a>,
}

/// Calls `inspect` if `thread` is parked, and keeps it so meanwhile. A wake-up is only delayed.
pub(crate) fn inspect<R>(thread: &ThreadRef, inspect: impl FnOnce(Parked<'_>) -> R) -> Option<R> {
    let scheduler = scheduler().filter(|_| thread.is_virtual())?;
    pinned(|| {
        let seen = thread.parker.claim()?;
        // SAFETY: the claim cleared `PARKED`.
        let mut runnable = unsafe { Runnable::from_unparked(thread.as_raw()) };
        let note = NonNull::new(thread.scheduling.link.load(Relaxed)).expect("a wait was noted");
        let Stack::Bound(context) = &runnable.machine().stack else { unreachable!("it has run") };
        // SAFETY: the thread is suspended in the frame that holds its note, and it is ours.
        let (waiting, (registers, stack)) =
            unsafe { (note.cast::<Waiting<&Wait>>().as_ref().copied(), context.suspended()) };
        let parked = Parked { waiting, registers, stack };
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| inspect(parked)));
        runnable.park(seen).unwrap_or_else(|woken| scheduler.inject(woken));
        Some(result.unwrap_or_else(|payload| std::panic::resume_unwind(payload)))
    })
}
