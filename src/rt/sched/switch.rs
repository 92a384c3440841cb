//! Both sides of a switch between a carrier and a virtual thread.
//!
//! Setting the thread pointer costs five times as much as switching stacks, so it goes straight
//! from one thread to the next:
//!
//! ```text
//! stack     | thread A | carrier                                  | thread B
//! TLS block | A                          | B, or else the carrier's
//!           | suspend  | pop B | mount B | park or requeue A      | resume
//! ```
//!
//! A becomes visible to other carriers only once this one has left both its stack and its block.
//! [`Carrier::run_from`] runs under changing thread pointers, so it touches no thread-local, and
//! calls whatever might through functions that are never inlined.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::{mem, ptr, thread};

use super::carrier::{Carrier, retire, with_carrier};
use super::meter;
use super::processor::Processor;
use super::run_queue::Place;
use crate::context;
use crate::rt::task::binding::{Mark, Stage};
use crate::rt::task::header::Task;
use crate::rt::task::mount;
use crate::rt::task::parker::Seen;
use crate::rt::task::pin::{can_unmount, pinned};
use crate::rt::task::runnable::Runnable;
use crate::rt::task::state::Stack;
use crate::rt::tuning::{HEAVY_FOR_TURNS, LONG_TURN};
use crate::sys::membarrier;

/// Why a thread left its carrier.
#[derive(Clone, Copy)]
enum Request {
    Yield,
    Park(Seen),
}

impl Request {
    #[inline(always)]
    fn encode(self) -> usize {
        match self {
            Request::Yield => 0,
            Request::Park(seen) => seen.when_parked() as usize,
        }
    }

    #[inline(always)]
    fn decode(message: usize) -> Request {
        if message == 0 { Request::Yield } else { Request::Park(Seen::from_parked(message as u32)) }
    }
}

/// Leaves the carrier, and returns on this one or another.
///
/// # Safety
/// The caller is a mounted virtual thread that holds no reference to its carrier.
#[inline(always)]
unsafe fn suspend(request: Request) {
    leave();
    // SAFETY: the caller's promise.
    unsafe { enter(context::suspend(request.encode())) }
}

/// # Safety
/// `message` is the one with which a carrier has just resumed the caller.
#[inline(always)]
pub(crate) unsafe fn enter(message: usize) {
    // SAFETY: it is that carrier's address or zero, and the thread calls `leave` before it leaves.
    unsafe { mount::set_carrier(ptr::with_exposed_provenance(message)) }
}

#[inline(always)]
pub(crate) fn leave() {
    // SAFETY: null is always valid.
    unsafe { mount::set_carrier(ptr::null()) }
}

/// Suspends if the caller has a carrier, and `is_wanted` says so.
#[inline(always)]
fn suspend_if(request: Request, is_wanted: impl FnOnce(&Carrier) -> bool) -> bool {
    let suspends = with_carrier(|carrier| carrier.is_some_and(is_wanted));
    if suspends {
        // SAFETY: a carrier's own code is pinned, and this file's callers are not, but for their own
        // wait. Whoever keeps a reference to a carrier over a call is pinned too.
        unsafe { suspend(request) }
    }
    suspends
}

/// Unmounts the caller, which could unmount when its wait began, unless its parker has changed.
/// Meanwhile its link, which is free until it is unparked, holds `waiting` for inspectors.
///
/// False if the caller has been bound since then.
#[inline(always)]
pub(crate) fn park(thread: &Task, seen: Seen, waiting: *const ()) -> bool {
    thread.scheduling.link.store(waiting.cast_mut(), Relaxed);
    suspend_if(Request::Park(seen), |_| true)
}

/// Lets the threads that wait for the caller's processor run first. The caller could unmount when
/// its wait began.
#[cold]
pub(crate) fn give_way() {
    suspend_if(Request::Yield, |it| it.owned_processor().is_some_and(Processor::has_waiting_work));
}

#[inline]
pub(crate) fn yield_now() {
    if !can_unmount() {
        return thread::yield_now();
    }
    suspend_if(Request::Yield, |carrier| {
        let is_alone = carrier.owned_processor().is_some_and(|own| !own.has_waiting_work());
        !is_alone || is_lone_yield_due(carrier)
    });
}

/// A thread that yields to nobody may be waiting for a timer, a socket or another OS thread.
#[inline(never)]
fn is_lone_yield_due(carrier: &Carrier) -> bool {
    let is_due = carrier.is_maintenance_due() || !carrier.scheduler.injector.is_empty();
    if is_due {
        carrier.switches_until_maintenance.set(0);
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
    suspend_if(Request::Yield, |it| can_unmount() && it.owned_processor().is_some());
}

/// Gives way if the caller is a virtual thread that has spent its slice.
#[inline]
pub(crate) fn checkpoint() {
    if is_slice_spent() {
        end_slice();
    }
}

impl Carrier {
    /// Runs `thread`, and those queued after it, until there are none or other duties call.
    #[inline(never)]
    pub(crate) fn run_from(&self, mut thread: Runnable) {
        let processor = self.processor();
        self.mount(&mut thread);
        loop {
            let request = self.resume(&mut thread);
            // A thread that yields has asked to pass nobody.
            let least = u8::from(matches!(request, Some(Request::Yield)));
            let heavy_for = thread.scheduling.heavy_for.load(Relaxed);
            // A needless write would take the record from any core that has prefetched it.
            if heavy_for != least {
                thread.scheduling.heavy_for.store(heavy_for.saturating_sub(1).max(least), Relaxed);
            }
            let mut next =
                if self.is_maintenance_due() { None } else { processor.queue.pop(&self.key) };
            match &mut next {
                Some(next) => self.mount(next),
                None => {
                    self.weigh(&thread);
                    self.credit_long_turn(&thread);
                    // SAFETY: this function caches no address of a thread-local.
                    unsafe { self.host.unmount() }
                }
            }
            match request {
                Some(Request::Park(seen)) => {
                    thread.park(seen).unwrap_or_else(|thread| self.requeue(thread, Place::Next));
                }
                Some(Request::Yield) => self.requeue(thread, Place::Back),
                None => self.ended.replace(Some(thread)).into_iter().for_each(retire_as_carrier),
            }
            let Some(next) = next else { return };
            thread = next;
        }
    }

    /// Called after each turn that maintenance follows, as it does any that is timed or spent its slice.
    #[inline(never)]
    fn weigh(&self, thread: &Runnable) {
        let began = self.timed_turn.take();
        if self.processor().slice_spent.load(Relaxed)
            || began.is_some_and(|began| began.elapsed() >= LONG_TURN)
        {
            thread.scheduling.heavy_for.store(HEAVY_FOR_TURNS, Relaxed);
        }
    }

    #[inline(always)]
    fn mount(&self, thread: &mut Runnable) {
        let task = thread.as_raw().as_ptr().cast_const().cast();
        if !matches!(thread.machine().stack, Stack::Started(_)) {
            let context = match mem::take(&mut thread.machine().stack) {
                Stack::Reserved(reservation, modes) => {
                    self.host.bind(reservation, modes, self.scheduler.life.main, task)
                }
                #[cfg(all_threads)]
                Stack::Chosen(context) => context,
                _ => unreachable!("it has not ended"),
            };
            thread.scheduling.pthread.store(context.pthread().into_raw(), Release);
            thread.machine().stack = Stack::Started(context);
        }
        let machine = thread.machine();
        let Stack::Started(context) = &mut machine.stack else { unreachable!("it has not ended") };
        // SAFETY: the `Runnable` makes the context ours, and no thread-local's address is cached.
        unsafe { self.host.mount(context) };
        self.set_signal_mask(machine.signal_mask);
    }

    /// Runs the mounted `thread` until it asks for something, or ends.
    #[inline(always)]
    fn resume(&self, thread: &mut Runnable) -> Option<Request> {
        self.metrics.note_mount(thread.as_raw());
        if thread.scheduling.binding.has(Mark::Metered) {
            meter::begin_turn(thread);
        }
        let mut message = self.run(thread, ptr::from_ref(self).expose_provenance());
        self.metrics.note_unmount();
        membarrier::light();
        if thread.scheduling.binding.needs_care() {
            message = self.end_turn_with_care(thread, message);
        }
        if message.is_none()
            && let Stack::Started(context) = mem::take(&mut thread.machine().stack)
        {
            let state = &thread.scheduling;
            if state.binding.has(Mark::Named) {
                self.host.lease_out(context);
                state.binding.set(Mark::Leased);
            } else {
                state.pthread.store(ptr::null_mut(), Relaxed);
                self.host.recycle(context);
            }
            if self.announces_end.get() {
                // SAFETY: this function caches no address of a thread-local.
                unsafe { self.host.unmount() };
                announce_end(self, thread);
            }
        }
        message.map(Request::decode)
    }

    #[inline(always)]
    fn run(&self, thread: &mut Runnable, message: usize) -> Option<usize> {
        let Stack::Started(context) = &mut thread.machine().stack else {
            unreachable!("it is mounted")
        };
        // SAFETY: the context is mounted, and this carrier outlives the thread's stay on it.
        unsafe { self.host.resume(context, message) }
    }

    /// Passes on the thread's `message`, unless it is to be bound. Then it runs on here, to its end.
    #[cold]
    #[inline(never)]
    fn end_turn_with_care(&self, thread: &mut Runnable, message: Option<usize>) -> Option<usize> {
        if message.is_some() && thread.scheduling.binding.has(Mark::OwnMask) {
            thread.machine().signal_mask = pinned(|| self.take_leave_of_mask(thread));
        }
        match thread.scheduling.binding.stage() {
            Stage::Free => {
                meter::end_turn(thread);
                return message;
            }
            Stage::Leaving | Stage::Wanted => pinned(|| self.secede(thread)),
            Stage::Bound => {}
        }
        if message.is_some() {
            assert!(self.run(thread, 0).is_none(), "a bound thread does not suspend");
        }
        // So that no other thread is mounted.
        self.switches_until_maintenance.set(0);
        None
    }

    /// Wakes nobody for a lone thread, since this carrier will get to it.
    #[inline(always)]
    fn requeue(&self, thread: Runnable, place: Place) {
        match self.processor().queue.push(&self.key, thread, place) {
            Ok(queued) if queued == 1 || self.processor().was_search_futile() => {}
            Ok(_) => self.scheduler.call_for_help(self.processor()),
            Err(thread) => self.scheduler.inject(thread),
        }
    }
}

#[cold]
#[inline(never)]
fn announce_end(carrier: &Carrier, thread: &Runnable) {
    // SAFETY: the `Runnable` keeps the task alive.
    unsafe { (carrier.scheduler.life.finish)(thread.as_raw()) }
}

/// For a thread that ended while the destructors of the one after it were waiting.
#[cold]
#[inline(never)]
fn retire_as_carrier(thread: Runnable) {
    // SAFETY: nothing suspends under a carrier's own thread-locals.
    unsafe { context::as_carrier(|| retire(thread)) }
}
