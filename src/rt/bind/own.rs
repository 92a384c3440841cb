//! What a thread does for itself once it is bound.

use crate::context::{self, pthread};
use crate::rt::sched::{self, meter};
use crate::rt::task::binding::Stage;
use crate::rt::task::header::Task;
use crate::rt::task::{cause, current};
use crate::rt::thread::record::ThreadRef;
use crate::rt::thread::registry;
use crate::rt::time::timers;
use crate::sys::atomic::let_others_run;
use crate::sys::os_thread;
use crate::sys::signal_mask::Mask;

/// Whether the caller has been bound.
#[inline]
pub(crate) fn is_bound() -> bool {
    current::with(|thread| thread.scheduling.binding.stage()) == Some(Stage::Bound)
}

/// The call that bound `thread`.
pub(crate) fn cause(thread: &Task) -> Option<&'static str> {
    thread.scheduling.binding.cause().map(cause::name)
}

/// Called on a thread that has just been bound.
pub(crate) fn settle() {
    let thread = ThreadRef(current::task().expect("it has begun"));
    timers::remove_own();
    sleep_as_platform_thread(&thread);
    pthread::own_name().inspect(|name| os_thread::set_name(name));
    registry::enter(thread);
}

/// Makes the caller's wakers use the futex from now on.
///
/// A waker that began to fire before the thread was evicted can undo this, and then goes on to look
/// at the thread's hold. So a bound thread calls this whenever it finds its parker virtual, and
/// before it ends.
#[cold]
pub(crate) fn sleep_as_platform_thread(thread: &Task) {
    if thread.parker.make_platform() {
        while thread.scheduling.hold.is_evicted() {
            let_others_run();
        }
    }
}

/// Called on a `thread` whose binding needs care, once its destructors have run.
#[cold]
pub(crate) fn end(thread: &Task) {
    sched::catch_up(thread);
    meter::forget_usage();
    if thread.is_bound() {
        sleep_as_platform_thread(thread);
        registry::leave(&ThreadRef(current::task().expect("it has begun")));
        Mask::ALL.apply();
        // SAFETY: it does not suspend. A bound thread locks robust mutexes as its OS thread.
        unsafe { context::as_carrier(context::abandon_mutexes) };
    }
}
