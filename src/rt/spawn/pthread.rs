//! The spawn of a thread that is known by its `pthread_t` alone.

use std::io;

use super::{handle, packet};
use crate::context::pthread::Pthread;
use crate::rt::sched::{self, lease};
use crate::rt::task;
use crate::rt::thread::current;
use crate::rt::thread::record::{Record, ThreadRef};

/// Starts a virtual thread that runs `body`, or says that it would have to be an OS thread.
///
/// `announce` is called before the thread can run. `routine` is only for observers.
pub(crate) fn spawn(
    stack_size: usize,
    routine: usize,
    start_runtime: fn() -> io::Result<()>,
    announce: impl FnOnce(Pthread, &ThreadRef),
    body: impl FnOnce() -> usize + Send + 'static,
) -> io::Result<bool> {
    if task::current::pointer().is_none() {
        // Gives the parent the lower id.
        current::thread();
    }
    let prepared = sched::prepare(stack_size, start_runtime);
    let Some(prepared) = prepared.map_err(handle::as_pthread_create_would)? else {
        return Ok(false);
    };
    let run = || {
        let result = body();
        // A thread that has forked has nobody to join it.
        Pthread::current().inspect(|own| own.set_result(result));
    };
    let describe = |record: &mut Record| record.routine = routine;
    // SAFETY: the closure borrows nothing, and the thread was made virtual and has not started.
    unsafe {
        let (unstarted, claim) = packet::allocate(prepared.id(), true, describe, None, run);
        let before = move |thread: &mut _| announce(lease::choose_slot(thread), claim.thread());
        sched::launch(unstarted.into_thread().0, prepared, before);
    }
    Ok(true)
}
