//! Ends the process with its last thread, once `main` has exited alone or been cancelled.
//!
//! glibc would wait for the runtime's own threads too, and they never end.

use std::sync::OnceLock;

use super::readiness;
use crate::context;
use crate::rt::inspect::census;
use crate::rt::sched;
use crate::rt::tuning::LAST_THREAD_CHECK;
use crate::sys::{fork, futex, os_thread, stderr};

static MAIN: OnceLock<libc::pthread_t> = OnceLock::new();

pub(super) fn note_main() {
    // SAFETY: no preconditions.
    MAIN.get_or_init(|| unsafe { libc::pthread_self() });
}

/// The thread with this id is about to end early.
pub(super) fn note_early_end(id: libc::pthread_t) {
    static IS_WATCHING: OnceLock<()> = OnceLock::new();
    let has_carriers = || readiness::wait().and(sched::scheduler::scheduler()).is_some();
    if MAIN.get() == Some(&id) && !fork::is_child() && has_carriers() {
        IS_WATCHING.get_or_init(start_watching);
    }
}

fn start_watching() {
    let watch = || {
        while !have_all_ended() {
            futex::sleep(LAST_THREAD_CHECK);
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
