//! Learns the name of a thread that `pthread_create` has started without one.

use std::ffi::CStr;
use std::thread;

use super::readiness;
use crate::context::pthread::Pthread;
use crate::rt::inspect::capture;
use crate::rt::sched;
use crate::runtime;

const FILTER: &CStr = c"keep_on_os_threads";

/// The thread has been given the name `short`.
///
/// # Safety
/// `id` is valid.
pub(super) unsafe fn note(id: libc::pthread_t, short: &CStr) -> Option<()> {
    // SAFETY: the caller's promise.
    let (pthread, thread) = unsafe { capture::with_pthread(id) }.filter(|it| it.1.routine != 0)?;
    let is_caller = Some(pthread) == Pthread::current();
    let is_std = readiness::findings()?.std_routine == Some(thread.routine);
    // std's handle has the name from before it was cut.
    let handle = (is_std && is_caller && thread.name().is_none()).then(thread::current);
    let short = short.to_string_lossy();
    let name = handle.as_ref().and_then(|it| it.name()).unwrap_or(&short);
    thread.late_name.get_or_init(|| name.into());
    match runtime::keeps_on_os_thread(thread.routine, Some(name)) {
        true if is_caller => sched::bind(FILTER),
        true => _ = capture::bind(&thread, FILTER),
        false => {}
    }
    Some(())
}
