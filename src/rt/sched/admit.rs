//! How threads come to be queued: by a spawn, a wake or a join.

use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{hint, io};

use super::carrier::with_carrier;
use super::own_turn::catch_up;
use super::run_queue::Place;
use super::scheduler::{INSPECTORS, Scheduler, scheduler};
use crate::context::{self, Reservation};
use crate::rt::task::current;
use crate::rt::task::header::{self, Task, TaskRef};
use crate::rt::task::pin::pinned;
use crate::rt::task::runnable::Runnable;
use crate::rt::tuning::JOIN_SPIN;
use crate::sys::signal_mask::Mask;
use crate::sys::{fork, futex, lineage, stderr, symbol};

/// All that a new virtual thread needs and that can fail.
pub(crate) struct Prepared {
    scheduler: &'static Scheduler,
    id: NonZero<u64>,
    stack: Reservation,
    signal_mask: Mask,
}

impl Prepared {
    #[inline]
    pub(crate) fn id(&self) -> NonZero<u64> {
        self.id
    }
}

/// `None` means that the thread has to be an OS thread.
#[inline]
pub(crate) fn prepare(
    stack_size: usize,
    start_runtime: fn() -> io::Result<()>,
) -> io::Result<Option<Prepared>> {
    // The child inherits whatever has been done to the caller during this turn.
    current::with(|own| own.scheduling.binding.needs_care().then(|| catch_up(own)));
    pinned(|| {
        with_carrier(|carrier| match carrier {
            Some(carrier) => Ok(Some(Prepared {
                scheduler: carrier.scheduler,
                stack: reserve_by(carrier.scheduler, || carrier.host.reserve(stack_size))?,
                id: carrier.take_thread_id(),
                signal_mask: carrier.signal_mask(),
            })),
            None if fork::is_child() => Ok(None),
            None => start_runtime().and_then(|()| prepare_from_outside(stack_size)),
        })
    })
}

/// Whether a virtual thread would have all that the calling OS thread hands down.
fn can_inherit_from_caller() -> bool {
    // SAFETY: it does not suspend.
    let can_inherit = unsafe { context::as_carrier(lineage::suits_carriers) };
    if !can_inherit && !current::with(Task::is_bound).unwrap_or(false) && lineage::is_warning_due()
    {
        stderr::warn(
            "a thread that has changed its affinity, priority, credentials, namespaces or sandbox \
             spawns OS threads, which inherit that. To keep them virtual, make the change before \
             the first spawn.",
        );
    }
    can_inherit
}

fn prepare_from_outside(stack_size: usize) -> io::Result<Option<Prepared>> {
    let Some(scheduler) = scheduler().filter(|_| can_inherit_from_caller()) else {
        return Ok(None);
    };
    let signal_mask = Mask::read_own();
    if !scheduler.idle_mask.admits(signal_mask) {
        return Ok(None);
    }
    let stack = reserve_by(scheduler, || context::reserve(stack_size))?;
    Ok(Some(Prepared { scheduler, stack, id: header::take_ids(1), signal_mask }))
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
    scheduler.keep_pace_with_threads();
    reserved
}

/// Queues `thread`, once `before` has seen it.
///
/// # Safety
/// `thread` is the own reference of a virtual thread that has not started.
#[inline]
pub(crate) unsafe fn launch(
    thread: TaskRef,
    Prepared { scheduler, stack, signal_mask, .. }: Prepared,
    before: impl FnOnce(&mut Runnable),
) {
    // SAFETY: the caller's promise.
    let mut thread = unsafe { Runnable::new(thread, stack, signal_mask) };
    before(&mut thread);
    with_carrier(|carrier| match carrier {
        Some(carrier) => {
            carrier.metrics.spawns.add(1);
            carrier.count_arrival(signal_mask);
            carrier
                .try_enqueue(thread, Place::Back)
                .unwrap_or_else(|thread| pinned(|| carrier.enqueue_all(&mut vec![thread])));
        }
        None => {
            scheduler.idle_mask.note_outside_spawn(signal_mask);
            scheduler.review_idle_mask_for(signal_mask);
            scheduler.inject(thread);
        }
    });
}

/// Queues a thread that has been unparked.
///
/// # Safety
/// The caller cleared the `PARKED` bit of this virtual thread.
#[inline]
pub(crate) unsafe fn resume(task: NonNull<Task>) {
    // SAFETY: the thread cannot end until it is queued, and in a forked child it is never retired.
    // An inspector may queue it before the call returns, so only the atomic is borrowed.
    let hold = unsafe { &(*task.as_ptr()).scheduling.hold };
    // A forked child inherits holds, but no inspector to release them.
    if INSPECTORS.take_over(hold) && !fork::is_child() {
        return;
    }
    if hold.take_eviction() {
        return futex::wake_one(task.as_ptr().cast());
    }
    // SAFETY: the caller's promise.
    let thread = unsafe { Runnable::from_suspended(task) };
    with_carrier(|carrier| match carrier {
        Some(carrier) => carrier.enqueue(thread, place_for_wakes()),
        None => match scheduler() {
            Some(scheduler) => scheduler.inject(thread),
            // In a forked child only the thread that forked exists, and it sleeps in the kernel.
            None => futex::wake_one(task.as_ptr().cast()),
        },
    });
}

/// A thread that another one wakes runs next, while what they share is in the cache. Those woken by
/// timers and sockets wait their turn, and so does a joiner whose thread did.
#[inline]
fn place_for_wakes() -> Place {
    let follows = |waker: &Task| {
        let state = &waker.scheduling;
        waker.parker.is_virtual()
            && (!state.is_ending.load(Relaxed) || state.promoted.load(Relaxed))
    };
    if current::with(follows) == Some(true) { Place::Next } else { Place::Back }
}

/// Shortens the wait of a caller that is about to join the virtual `thread`.
///
/// On a carrier, a thread that has not started runs in the caller's place. A tree of spawns then
/// unfolds depth first, and needs few stacks at a time.
#[inline]
pub(crate) fn hasten_join(thread: &TaskRef, has_ended: impl Fn() -> bool) {
    with_carrier(|carrier| {
        let Some(carrier) = carrier else { return spin_for_end(has_ended) };
        let Some(processor) = carrier.owned_processor() else { return };
        let state = &thread.scheduling;
        let is_wanted = |queued: &Runnable| queued.as_raw() == thread.as_raw();
        if processor.queue.promote(&carrier.key, state.position.load(Relaxed), is_wanted) {
            state.promoted.store(true, Relaxed);
        }
    });
}

#[inline(never)]
fn spin_for_end(has_ended: impl Fn() -> bool) {
    let Some(scheduler) = scheduler() else { return };
    if scheduler.cores == 1 {
        // Asleep, the caller would take the core back from the carrier at each thread's end.
        return std::thread::yield_now();
    }
    let start = Instant::now();
    while !has_ended() && start.elapsed() < JOIN_SPIN {
        (0..8).for_each(|_| hint::spin_loop());
    }
}

/// The caller has joined a thread, which may have been the last to take some signal.
#[inline]
pub(crate) fn note_join() {
    with_carrier(|carrier| match carrier {
        Some(carrier) => carrier.scheduler.review_idle_mask_for(carrier.signal_mask()),
        None => note_join_from_outside(),
    });
}

#[inline(never)]
fn note_join_from_outside() {
    if let Some(scheduler) = scheduler() {
        // A plugin does not see the calls by which its program goes on to block signals.
        let mask = if symbol::are_ours_first() { Mask::recall_own() } else { Mask::ALL };
        scheduler.review_idle_mask_for(mask);
    }
}
