//! Barriers that are private to the process. Threads of every kind wait in the line, whose lock
//! guards the count of those that have arrived.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use super::layout::{self, BarrierFields};
use super::line::{Kind, Line};
use super::original;
use crate::intercept::{can_unmount, in_call};
use crate::rt;
use crate::rt::wait_queue::{self, Entry, Request};

/// # Safety
/// As for `pthread_barrier_wait`.
pub(super) unsafe fn wait(barrier: *mut libc::pthread_barrier_t) -> c_int {
    // SAFETY: the caller's promise. It holds until a thread has been let go.
    let fields = || unsafe { &*barrier.cast::<BarrierFields>() };
    if layout::learnt().is_none() || fields().shared.load(Relaxed) != 0 {
        if can_unmount() {
            in_call(rt::sched::release_processor);
        }
        // SAFETY: the caller's promise.
        return unsafe { original::pthread_barrier_wait(barrier) };
    }
    let line = Line::of(barrier, Kind::Barrier);
    let entry = Entry { request: Request::Nothing, at_front: false };
    let outcome = in_call(|| {
        wait_queue::wait_as(line.key(), entry, line.terms(None), |queue| {
            let BarrierFields { arrived, size, .. } = fields();
            let count = (arrived.load(Relaxed) + 1) % size.load(Relaxed);
            arrived.store(count, Relaxed);
            if count == 0 {
                queue.wake(usize::MAX);
            }
            count != 0
        })
    });
    if outcome == wait_queue::Outcome::Refused { libc::PTHREAD_BARRIER_SERIAL_THREAD } else { 0 }
}
