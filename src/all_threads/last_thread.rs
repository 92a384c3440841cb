//! Ends the process with its last thread, once `main` has called `pthread_exit`.
//!
//! glibc would wait for the runtime's own threads too, and they never end.

use crate::context;
use crate::rt::inspect::census;
use crate::rt::sched;
use crate::rt::tuning::PTHREAD_CHECK;
use crate::sys::{futex, os_thread, stderr};

pub(super) fn await_it() {
    let watch = || {
        while !have_all_ended() {
            futex::sleep(PTHREAD_CHECK);
        }
        // SAFETY: no other thread of the program is left.
        unsafe { libc::exit(0) }
    };
    if let Err(error) = sched::start_os_thread("vstd-exit".into(), watch) {
        stderr::warn(format_args!("the process will outlast its last thread: {error}"));
    }
}

/// In this order, so that a thread cannot hide by starting one of the other kind.
fn have_all_ended() -> bool {
    let ends = census::totals().ends;
    os_thread::are_all_own(context::os_thread_count) && census::totals().spawns == ends
}
