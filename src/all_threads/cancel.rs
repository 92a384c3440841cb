//! Cancels a thread of either kind.

use std::ffi::c_int;

use crate::context::cancellation;
use crate::context::pthread::Pthread;
use crate::rt::bind::pthread_cancel::{in_call, on_signal};
use crate::rt::inspect::capture;
use crate::rt::task::binding::Mark;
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
    // SAFETY: the caller's promise.
    in_call(request).unwrap_or_else(|| unsafe { cancellation::cancel(id) })
}
