//! Cancels a thread of either kind.

use std::ffi::c_int;

use super::last_thread;
use crate::context::cancellation;
use crate::context::pthread::Pthread;
use crate::rt::bind::pthread_cancel::{in_call, on_signal};
use crate::rt::inspect::capture;
use crate::rt::task::binding::Mark;
use crate::rt::thread::registry;
use crate::rt::{pinned, sched};

/// # Safety
/// As for `pthread_cancel`.
pub(super) unsafe fn cancel(id: libc::pthread_t) -> c_int {
    let request = || {
        // SAFETY: the caller's promise.
        let (pthread, thread) = unsafe { capture::with_pthread(id) }?;
        pinned(|| cancellation::listen(on_signal));
        thread.scheduling.binding.set(Mark::Cancelled);
        if Some(pthread) == Pthread::current() {
            sched::bind(c"pthread_cancel");
        } else if let Some(os_id) = capture::bind(&thread, c"pthread_cancel") {
            cancellation::signal(os_id);
        }
        Some(0)
    };
    in_call(request).unwrap_or_else(|| {
        in_call(|| last_thread::note_early_end(id));
        // SAFETY: the caller's promise.
        let result = unsafe { cancellation::cancel(id) };
        // It may be joining a virtual thread, where glibc cannot reach it.
        in_call(registry::nudge_all);
        result
    })
}
