//! Finds another virtual thread by what C knows it by, binds it, or gets its `pthread_t`.

use std::ffi::CStr;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::census::Census;
use crate::context::pthread::Pthread;
use crate::context::{self, pthread};
use crate::rt::sched::scheduler::{INSPECTORS, Scheduler, scheduler};
use crate::rt::sched::{self, lease, metrics};
use crate::rt::task::binding::{Mark, Stage};
use crate::rt::task::cause;
use crate::rt::task::header::TaskRef;
use crate::rt::task::lock::Lock;
use crate::rt::task::pin::{Pin, can_unmount};
use crate::rt::task::runnable::Runnable;
use crate::rt::thread::record::ThreadRef;
use crate::rt::tuning::CAPTURE_PAUSE;
use crate::rt::wake::terms::{Reason, Wait};
use crate::sys::{fork, membarrier};

/// The live virtual or bound thread that has the invented id `tid`.
pub(crate) fn with_tid(tid: libc::pid_t) -> Option<ThreadRef> {
    let _pin = Pin::new();
    let _census = Census::open()?;
    // SAFETY: the pointer is read while the census is open.
    pthread::argument_with_tid(tid)
        .map(|task| ThreadRef(unsafe { TaskRef::clone_from_raw(task.cast()) }))
}

/// The thread with this id, if it began as a virtual one in this very process.
///
/// # Safety
/// `id` is valid.
#[inline]
pub(crate) unsafe fn with_pthread(id: libc::pthread_t) -> Option<(Pthread, ThreadRef)> {
    // SAFETY: the caller's promise. An id is valid only while the record lives.
    unsafe {
        let pthread = Pthread::from_id(id).filter(|_| fork::has_claimed())?;
        Some((pthread, ThreadRef(TaskRef::clone_from_raw(pthread.argument()?.cast()))))
    }
}

pub(crate) fn has_ended(thread: &ThreadRef) -> bool {
    thread.scheduling.is_ending.load(Relaxed)
}

/// Lets a thread have its turn, though it may be queued behind the caller.
fn pause() {
    if !can_unmount() {
        sched::release_processor();
    }
    let _ = Wait::new(Reason::Sleep).expire_after(CAPTURE_PAUSE);
}

/// Gives out the `pthread_t` of `thread`, which began as a virtual one. It is valid while the record lives.
pub(crate) fn name(thread: &ThreadRef) -> io::Result<Pthread> {
    static GRANTING: Lock<()> = Lock::new(());
    let state = &thread.scheduling;
    state.binding.set(Mark::Named);
    if !state.binding.has(Mark::Leased) {
        // A thread that is not ending after this will be seen to have the mark.
        membarrier::heavy();
    }
    loop {
        let is_ending = state.is_ending.load(Acquire);
        let granting = GRANTING.lock();
        match lease::pthread_of(thread) {
            Some(pthread) if !is_ending || state.binding.has(Mark::Leased) || fork::is_child() => {
                return Ok(pthread);
            }
            None if is_ending || fork::is_child() => {
                return Ok(lease::grant(&thread.0, context::reserve(0)?));
            }
            _ => drop(granting),
        }
        pause();
    }
}

/// Binds `thread`, which began as a virtual one and is not the caller, because of `call`. Returns
/// the id of its OS thread, or `None` if it has ended.
pub(crate) fn bind(thread: &ThreadRef, call: &'static CStr) -> Option<u32> {
    let (scheduler, state) = (scheduler()?, &thread.scheduling);
    let is_unsettled = || state.home.os_id().is_none() && !has_ended(thread);
    if is_unsettled() {
        state.binding.begin(Stage::Wanted, cause::number(call));
        membarrier::heavy();
    }
    while is_unsettled() {
        // One that is leaving by itself may yet start a carrier, which must inherit nothing from it.
        let is_wanted = state.binding.stage() == Stage::Wanted;
        match metrics::os_id_running(thread.as_raw()).filter(|_| is_wanted) {
            Some(os_id) => state.home.settle(os_id),
            None => {
                evict(scheduler, thread);
                pause();
            }
        }
    }
    state.home.os_id().filter(|_| !has_ended(thread))
}

/// Gives a parked thread a turn, though nothing has ended its wait.
fn evict(scheduler: &Scheduler, thread: &ThreadRef) {
    let state = &thread.scheduling;
    if !thread.parker.is_unmounted() {
        return;
    }
    let _pin = Pin::new();
    INSPECTORS.enter();
    if state.hold.take() && state.hold.end_by_eviction(|| thread.parker.evict()) {
        // SAFETY: we have cleared `PARKED`, or whoever did has left the thread to us.
        scheduler.inject(unsafe { Runnable::from_suspended(thread.as_raw()) });
    }
    INSPECTORS.leave();
}
