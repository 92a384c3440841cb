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

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use super::carrier::Carrier;
use super::run_queue::Place;
use super::runnable::{Runnable, Stack};
use super::{census, timers};
use crate::context;
use crate::runtime::parker::Seen;
use crate::runtime::record::Record;
use crate::runtime::{current, sink};
use crate::sys::fork;

thread_local! {
    /// On a virtual thread, its carrier while it runs. In a carrier's own block, that carrier.
    static CARRIER: Cell<*const Carrier> = const { Cell::new(ptr::null()) };
}

/// Why a thread left its carrier.
#[derive(Clone, Copy)]
pub(super) enum Request {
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

/// Calls `f`, which must not suspend, with the carrier under the caller. A child process has none.
#[inline]
pub(super) fn with_carrier<R>(f: impl FnOnce(Option<&Carrier>) -> R) -> R {
    // SAFETY: the pointer is set only while the caller runs on that carrier's OS thread, above the
    // frame that owns it. Callers that might wait are pinned, so they stay there.
    f(unsafe { CARRIER.get().as_ref() }.filter(|_| fork::has_claimed()))
}

/// Lets the wakers that a carrier fires from its own block find its processor.
pub(super) fn as_carrier(carrier: &Carrier, f: impl FnOnce()) {
    remember_carrier(carrier);
    f();
    forget_carrier();
}

/// Only within [`as_carrier`].
pub(super) fn remember_carrier(carrier: &Carrier) {
    CARRIER.set(carrier);
}

#[inline(always)]
pub(super) fn forget_carrier() {
    CARRIER.set(ptr::null());
}

/// Leaves the carrier, and returns on this one or another.
///
/// # Safety
/// The caller is a mounted virtual thread that holds no reference to its carrier.
#[inline(always)]
pub(super) unsafe fn suspend(request: Request) {
    forget_carrier();
    // SAFETY: the caller's promise.
    let carrier = unsafe { context::suspend(request.encode()) };
    CARRIER.set(ptr::with_exposed_provenance(carrier));
}

/// The whole life of a virtual thread.
extern "C" fn thread_main(record: *const (), carrier: usize) {
    CARRIER.set(ptr::with_exposed_provenance(carrier));
    // SAFETY: `mount` passed this thread's record, which its `Runnable` keeps alive. It runs once.
    let record = unsafe {
        let record = NonNull::new_unchecked(record.cast_mut()).cast::<Record>();
        current::begin_virtual(record);
        sink::thread_started();
        (record.as_ref().methods.run)(record);
        record.as_ref()
    };
    let has_waited = !record.scheduling.link.load(Relaxed).is_null();
    if has_waited {
        context::prefetch_for_end();
    }
    with_carrier(|carrier| carrier?.ended.take()).into_iter().for_each(census::retire);
    sink::thread_ended();
    // Removing a timer frees memory, which can give the allocator a destructor to run.
    timers::remove_own();
    context::run_destructors();
    while timers::remove_own() {
        context::run_destructors();
    }
    context::detach_from_kernel();
    if !with_carrier(|carrier| carrier.is_some_and(|it| it.part_with_ending(record))) {
        record.finish();
    }
    if !fork::has_claimed() {
        // SAFETY: the destructors have run.
        unsafe { context::end_forking_thread() }
    }
    forget_carrier();
}

impl Carrier {
    /// Once its join returns, a thread takes no more signals, and nor may its carrier on its behalf.
    /// Says whether the carrier will announce the end, once it has unmapped the stack as a join would.
    #[inline(always)]
    fn part_with_ending(&self, thread: &Record) -> bool {
        if self.owned_processor().is_none() {
            self.end_pinned_stay();
        }
        self.tally.ends.add(1);
        self.tally.note_unmount();
        // The joiner would see to this, but would then have to wait for this carrier again.
        if thread.scheduling.has_platform_joiner.load(Relaxed) {
            self.scheduler.idle_mask.close_if_deserted();
        }
        self.shed_thread_mask();
        self.announces_end.set(context::is_memory_scarce());
        self.announces_end.get()
    }

    /// Runs `thread`, and those queued after it, until there are none or other duties call.
    #[inline(never)]
    pub(super) fn run_from(&self, mut thread: Runnable) {
        let processor = self.processor();
        self.mount(&mut thread);
        loop {
            let request = self.resume(&mut thread);
            // A needless write would take the record from any core that has prefetched it.
            if thread.scheduling.is_hog.load(Relaxed) {
                thread.scheduling.is_hog.store(false, Relaxed);
            }
            let mut next =
                if self.are_chores_due() { None } else { processor.queue.pop(&self.key) };
            match &mut next {
                Some(next) => self.mount(next),
                None => {
                    // The chores are due whenever a slice is spent.
                    thread.scheduling.is_hog.store(processor.slice_spent.load(Relaxed), Relaxed);
                    // The thread could end on another carrier before this one has gone to sleep.
                    if request.is_some() {
                        self.shed_thread_mask();
                    }
                    self.tally.note_unmount();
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

    #[inline(always)]
    fn mount(&self, thread: &mut Runnable) {
        self.tally.note_mount(thread.as_raw());
        let record = thread.as_raw().as_ptr().cast_const().cast();
        let machine = thread.machine();
        if let Stack::Reserved(_) = machine.stack
            && let Stack::Reserved(reservation) = machine.take_stack()
        {
            machine.stack = Stack::Bound(self.host.bind(reservation, thread_main, record));
        }
        let Stack::Bound(context) = &mut machine.stack else { unreachable!("it has not ended") };
        // SAFETY: the `Runnable` makes the context ours, and no thread-local's address is cached.
        unsafe { self.host.mount(context) };
        self.set_signal_mask(machine.signal_mask);
    }

    /// Runs the mounted `thread` until it asks for something, or ends.
    #[inline(always)]
    fn resume(&self, thread: &mut Runnable) -> Option<Request> {
        let machine = thread.machine();
        let Stack::Bound(context) = &mut machine.stack else { unreachable!("it is mounted") };
        // SAFETY: the context is mounted, and this carrier outlives the thread's stay on it.
        let message = unsafe { self.host.resume(context, ptr::from_ref(self).expose_provenance()) };
        if message.is_none()
            && let Stack::Bound(context) = machine.take_stack()
        {
            self.host.recycle(context);
            if self.announces_end.get() {
                // SAFETY: this function caches no address of a thread-local.
                unsafe { self.host.unmount() };
                announce_end(thread);
            }
        }
        message.map(Request::decode)
    }

    /// Wakes nobody for a lone thread, since this carrier will get to it.
    #[inline(always)]
    fn requeue(&self, thread: Runnable, place: Place) {
        match self.processor().queue.push(&self.key, thread, place) {
            Ok(queued) if queued == 1 || self.processor().was_search_futile() => {}
            Ok(_) => self.scheduler.call_for_help(),
            Err(thread) => self.scheduler.inject(thread),
        }
    }
}

#[cold]
#[inline(never)]
fn announce_end(thread: &Record) {
    thread.finish();
}

/// For a thread that ended while the destructors of the one after it were waiting.
#[cold]
#[inline(never)]
fn retire_as_carrier(thread: Runnable) {
    // SAFETY: nothing suspends under a carrier's own thread-locals.
    unsafe { context::as_carrier(|| census::retire(thread)) }
}
