//! What a thread does about its own binding and signal mask, in the middle of its turn.

use std::ffi::CStr;

use super::carrier::with_carrier;
use super::own_mask;
use super::scheduler::scheduler;
use crate::context::pthread::Pthread;
use crate::rt::task::binding::{Mark, Stage};
use crate::rt::task::header::Task;
use crate::rt::task::pin::{is_pinned, pinned};
use crate::rt::task::{cause, current, mount};
use crate::sys::os_thread;
use crate::sys::signal_mask::Mask;

/// Gives the calling thread its carrier for good, if it is virtual. `call` is what asks for that.
pub(crate) fn bind(call: &'static CStr) {
    // The child of `vfork` has its parent's thread-locals, but is a task of its own already.
    let is_on_carrier = |own: Pthread| own.carriers_os_id() == os_thread::id();
    if mount::is_mounted() && Pthread::current().is_some_and(is_on_carrier) {
        current::with(|thread| {
            // A handler, or an allocator, may have interrupted anything. The end of the turn will do.
            let stage = if is_pinned() { Stage::Wanted } else { Stage::Leaving };
            thread.scheduling.binding.begin(stage, cause::number(call));
            catch_up(thread);
        });
    }
}

/// Has the calling `thread`, whose binding needs care, act on what has happened during its turn.
#[cold]
pub(crate) fn catch_up(thread: &Task) {
    if is_pinned() {
        return;
    }
    pinned(|| {
        with_carrier(|carrier| {
            let Some(carrier) = carrier else { return };
            if thread.scheduling.binding.has(Mark::OwnMask) {
                carrier.review_mask(thread);
            }
            if thread.scheduling.binding.stage() != Stage::Free {
                carrier.leave_staff();
                let turn = carrier.processor().queue.turn_of(&carrier.key);
                // A wanted thread may have been changed already, and a new carrier would inherit that.
                if let Some(turn) =
                    turn.filter(|_| thread.scheduling.binding.stage() == Stage::Leaving)
                {
                    carrier.scheduler.hand_over(carrier.processor(), turn);
                }
                carrier.secede(thread);
            }
        });
    });
}

/// The caller has sent itself a signal, which it may be blocking.
#[inline]
pub(crate) fn note_own_signal() {
    if mount::is_mounted() {
        current::with(|thread| thread.scheduling.binding.set(Mark::OwnMask));
    }
}

/// The caller has changed its mask, and may now block `blocked`. Async-signal-safe.
#[inline]
pub(crate) fn note_mask_change(blocked: Mask) {
    Mask::forget_own();
    note_own_signal();
    if let Some(scheduler) = scheduler().filter(|_| !is_pinned()) {
        with_carrier(|carrier| carrier.map(|it| current::with(|own| it.follow_mask(own))));
        if current::with(|own| own.scheduling.binding.stage()) == Some(Stage::Leaving) {
            bind(own_mask::CALL);
        }
        scheduler.review_idle_mask_for(blocked);
    }
}
