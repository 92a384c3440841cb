//! What the rest of the runtime asks of the scheduler, from any kind of thread.

use std::alloc::Layout;
use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{hint, io, thread};

use super::carrier::Carrier;
use super::processor::Processor;
use super::run_queue::Place;
use super::runnable::Runnable;
use super::signal_mask::Mask;
use super::switch::{self, Request, with_carrier};
use super::{Scheduler, inspection, scheduler, timers};
use crate::context::{self, Reservation};
use crate::runtime::packet::Unstarted;
use crate::runtime::parker::Seen;
use crate::runtime::record::{self, Record, ThreadRef};
use crate::runtime::survey::Waiting;
use crate::runtime::{Wait, can_unmount, current, pinned, setup};

/// All that a new virtual thread needs and that can fail.
pub(in crate::runtime) struct Prepared {
    scheduler: &'static Scheduler,
    id: NonZero<u64>,
    stack: Reservation,
    signal_mask: Mask,
}

impl Prepared {
    #[inline]
    pub(in crate::runtime) fn id(&self) -> NonZero<u64> {
        self.id
    }
}

/// `None` means that the thread has to be an OS thread.
#[inline]
pub(in crate::runtime) fn prepare(stack_size: usize) -> io::Result<Option<Prepared>> {
    pinned(|| {
        with_carrier(|carrier| match carrier {
            Some(carrier) => Ok(Some(Prepared {
                scheduler: carrier.scheduler,
                stack: reserve_by(carrier.scheduler, || carrier.host.reserve(stack_size))?,
                id: carrier.take_thread_id(),
                signal_mask: carrier.signal_mask(),
            })),
            None => prepare_from_outside(stack_size),
        })
    })
}

fn prepare_from_outside(stack_size: usize) -> io::Result<Option<Prepared>> {
    if !super::is_forked_child() {
        setup::start_for_spawn()?;
    }
    let Some(scheduler) = scheduler() else { return Ok(None) };
    Ok(Some(Prepared {
        scheduler,
        stack: reserve_by(scheduler, || context::reserve(stack_size))?,
        id: record::take_ids(1),
        signal_mask: Mask::of_calling_thread(),
    }))
}

#[inline(always)]
fn reserve_by(
    scheduler: &'static Scheduler,
    reserve: impl Fn() -> io::Result<Reservation>,
) -> io::Result<Reservation> {
    let reserved = reserve().or_else(|_| {
        // The other carriers may have stacks to give back.
        scheduler.refresh_carriers();
        reserve()
    });
    scheduler.spares.keep_reserve(scheduler);
    reserved
}

#[inline]
pub(in crate::runtime) fn launch(thread: Unstarted, prepared: Prepared) {
    let thread = Runnable::new(thread, prepared.stack, prepared.signal_mask);
    with_carrier(|carrier| match carrier {
        Some(carrier) => {
            carrier.tally.spawns.add(1);
            carrier
                .try_enqueue(thread, Place::Back)
                .unwrap_or_else(|thread| pinned(|| carrier.enqueue_all(&mut vec![thread])));
        }
        None => {
            prepared.scheduler.admit_from_outside(prepared.signal_mask);
            prepared.scheduler.inject(thread);
        }
    });
}

/// Memory with `layout` that the caller's carrier has kept.
#[inline]
pub(in crate::runtime) fn unshelve(layout: Layout) -> Option<NonNull<u8>> {
    with_carrier(|carrier| carrier?.shelf.take(layout))
}

/// Offers a thread's memory to the caller's carrier, and says whether that kept it.
///
/// # Safety
/// The block is the caller's, from the global allocator with `layout`, and held a record.
#[inline]
pub(in crate::runtime) unsafe fn shelve(block: NonNull<u8>, layout: Layout) -> bool {
    // SAFETY: the caller's promise. A record has pointers in it.
    with_carrier(|carrier| carrier.is_some_and(|it| unsafe { it.shelf.put(block, layout) }))
}

/// Queues a thread that has been unparked.
///
/// # Safety
/// The caller cleared the `PARKED` bit of this virtual thread.
#[inline]
pub(in crate::runtime) unsafe fn resume(record: NonNull<Record>) {
    // SAFETY: the thread cannot end until it is queued, and in a forked child it is never retired.
    // An inspector may queue it before the call returns, so only the atomic is borrowed.
    if inspection::takes_over(unsafe { &(*record.as_ptr()).scheduling.hold }) {
        return;
    }
    // SAFETY: the caller's promise.
    let thread = unsafe { Runnable::from_suspended(record) };
    with_carrier(|carrier| match carrier {
        Some(carrier) => carrier.enqueue(thread, place_for_wakes()),
        None => match scheduler() {
            Some(scheduler) => scheduler.inject(thread),
            // In a forked child only the thread that forked exists, and it sleeps in the kernel.
            None => crate::runtime::futex::wake_one(record.as_ptr().cast()),
        },
    });
}

/// A thread that another one wakes runs next, while what they share is in the cache. Those woken by
/// timers and sockets wait their turn, and so does a joiner whose thread did.
#[inline]
fn place_for_wakes() -> Place {
    let follows = |waker: &Record| {
        waker.is_virtual() && (!waker.finished.is_set() || waker.scheduling.promoted.load(Relaxed))
    };
    if current::with_record(follows) == Some(true) { Place::Next } else { Place::Back }
}

/// Shortens the wait of a caller that is about to join the virtual `thread`.
///
/// On a carrier, a thread that has not started runs in the caller's place. A tree of spawns then
/// unfolds depth first, and needs few stacks at a time.
#[inline]
pub(in crate::runtime) fn hasten_join(thread: &ThreadRef) {
    with_carrier(|carrier| {
        let Some(carrier) = carrier else { return spin_for_end(thread) };
        let Some(processor) = carrier.owned_processor() else { return };
        let state = &thread.scheduling;
        let is_wanted = |queued: &Runnable| queued.as_raw() == thread.as_raw();
        if processor.queue.promote(&carrier.key, state.position.load(Relaxed), is_wanted) {
            state.promoted.store(true, Relaxed);
        }
    });
}

/// A short thread ends sooner than the calling OS thread could be put to sleep and woken.
#[inline(never)]
fn spin_for_end(thread: &ThreadRef) {
    const LIMIT: Duration = Duration::from_micros(8);
    thread.scheduling.has_platform_joiner.store(true, Relaxed);
    if scheduler().is_some_and(|scheduler| scheduler.cores > 1) {
        let start = Instant::now();
        while !thread.finished.is_set() && start.elapsed() < LIMIT {
            (0..8).for_each(|_| hint::spin_loop());
        }
    }
}

/// The caller has joined a virtual thread, which must take no more signals.
#[inline]
pub(crate) fn note_join() {
    if !is_mounted()
        && let Some(scheduler) = scheduler()
    {
        scheduler.block_signals_if_deserted();
    }
}

#[inline]
fn owned_processor() -> Option<&'static Processor> {
    with_carrier(|carrier| carrier?.owned_processor())
}

#[inline]
pub(in crate::runtime) fn is_mounted() -> bool {
    with_carrier(|carrier| carrier.is_some())
}

/// Has the caller, if it is mounted, nudged at `deadline` or before.
#[inline(never)]
pub(in crate::runtime) fn set_timer(deadline: Instant) {
    with_carrier(|carrier| {
        if let Some(carrier) = carrier.filter(|_| !timers::has_timer_by(deadline)) {
            carrier.scheduler.set_own_timer(deadline, carrier.processor().index);
        }
    });
}

/// Unmounts the caller, which could unmount when its wait began, unless its parker has changed.
#[inline(always)]
pub(in crate::runtime) fn park(thread: &Record, seen: Seen, waiting: &Waiting<&Wait>) {
    inspection::note_wait(thread, waiting);
    if is_mounted() {
        // SAFETY: the caller is a virtual thread, and the borrow of its carrier has ended.
        unsafe { switch::suspend(Request::Park(seen)) }
    }
}

/// Lets the threads that wait for the caller's processor run first. The caller could unmount when
/// its wait began.
#[cold]
pub(in crate::runtime) fn give_way() {
    if owned_processor().is_some_and(Processor::has_waiting_work) {
        // SAFETY: the caller is a virtual thread, and the borrow of its carrier has ended.
        unsafe { switch::suspend(Request::Yield) }
    }
}

#[inline]
pub(crate) fn yield_now() {
    if !can_unmount() {
        return thread::yield_now();
    }
    let must_switch = with_carrier(|carrier| {
        carrier.is_some_and(|carrier| {
            let is_alone = carrier.owned_processor().is_some_and(|own| !own.has_waiting_work());
            !is_alone || is_lone_yield_due(carrier)
        })
    });
    if must_switch {
        // SAFETY: the caller can unmount, and the borrow of its carrier has ended.
        unsafe { switch::suspend(Request::Yield) }
    }
}

/// A thread that yields to nobody may be waiting for a timer, a socket or another OS thread.
fn is_lone_yield_due(carrier: &Carrier) -> bool {
    let is_due = carrier.are_chores_due() || !carrier.scheduler.injector.is_empty();
    if is_due {
        carrier.switches_until_chores.set(0);
        pinned(thread::yield_now);
    }
    is_due
}

#[inline]
fn is_slice_spent() -> bool {
    with_carrier(|carrier| carrier.is_some_and(|it| it.processor().slice_spent.load(Relaxed)))
}

#[cold]
fn end_slice() {
    if can_unmount() && owned_processor().is_some() {
        // SAFETY: the caller can unmount, and the borrow of its carrier has ended.
        unsafe { switch::suspend(Request::Yield) }
    }
}

/// Gives way if the caller is a virtual thread that has spent its slice.
#[inline]
pub(crate) fn checkpoint() {
    if is_slice_spent() {
        end_slice();
    }
}

/// Like [`checkpoint`], for a call that signal handlers make. A handler may have interrupted the
/// allocator, and shows in the signal mask.
#[inline]
pub(crate) fn checkpoint_outside_handlers() {
    let wears_own_mask = |it: &Carrier| Mask::of_calling_thread() == it.signal_mask();
    if is_slice_spent() && with_carrier(|carrier| carrier.is_some_and(wears_own_mask)) {
        end_slice();
    }
}

/// Whether the thread that the caller waits for could be running meanwhile, on a core of its own.
#[inline]
pub(crate) fn spin_is_useful() -> bool {
    with_carrier(|carrier| {
        carrier.map(|carrier| carrier.scheduler).is_none_or(|scheduler| {
            scheduler.staffed.load(Relaxed) > scheduler.idle.sleepers() + 1
                && !scheduler.wants_extras.load(Relaxed)
        })
    })
}

/// Runs a call that rarely blocks. If the monitor finds it blocked, the processor moves on at once.
#[inline]
pub(crate) fn may_block<R>(f: impl FnOnce() -> R) -> R {
    let Some(processor) = owned_processor() else { return f() };
    // The mark names this turn, so it lapses by itself if `f` unmounts or unwinds.
    processor.may_block.store(processor.queue.glance().turn, Relaxed);
    let result = f();
    processor.may_block.store(0, Relaxed);
    result
}

/// Runs `f`, which waits for one of the runtime's locks and does not unmount.
pub(in crate::runtime) fn wait_in_runtime<R>(f: impl FnOnce() -> R) -> R {
    with_carrier(|carrier| match carrier {
        Some(carrier) => carrier.host.housekeeping.during(f),
        None => f(),
    })
}

/// Hands the caller's processor to another carrier. The caller keeps its own until it unmounts.
pub(crate) fn release_processor() {
    pinned(|| {
        with_carrier(|carrier| {
            let Some(carrier) = carrier.filter(|_| current::is_virtual()) else { return };
            let processor = carrier.processor();
            if let Some(turn) = processor.queue.turn_of(&carrier.key) {
                carrier.scheduler.hand_over(processor, turn);
            }
        });
    });
}

pub(crate) fn current_carrier() -> Option<usize> {
    with_carrier(|carrier| carrier.map(|carrier| carrier.key.id))
}
