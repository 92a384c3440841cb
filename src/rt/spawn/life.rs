//! The whole life of a virtual thread.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use crate::context;
use crate::rt::bind;
use crate::rt::sched::{self, Life};
use crate::rt::task::header::Task;
use crate::rt::thread::record::Record;
use crate::rt::thread::{current, events};
use crate::rt::time::timers;
use crate::sys::fork;

pub(crate) const LIFE: Life = Life { main: thread_main, finish, settle: bind::own::settle };

extern "C" fn thread_main(task: *const (), carrier: usize) {
    // SAFETY: a carrier passed itself and this thread's task, which its `Runnable` keeps alive. It
    // runs once.
    let record = unsafe {
        sched::enter(carrier);
        let task = NonNull::new_unchecked(task.cast_mut()).cast::<Task>();
        current::begin_virtual(task);
        events::thread_started();
        (task.as_ref().methods.run)(task);
        task.cast::<Record>().as_ref()
    };
    let has_waited = !record.scheduling.link.load(Relaxed).is_null();
    if has_waited {
        context::prefetch_for_end();
    }
    sched::free_last_ended();
    events::thread_ended();
    // Removing a timer frees memory, which can give the allocator a destructor to run.
    timers::remove_own();
    context::run_destructors();
    while timers::remove_own() {
        context::run_destructors();
    }
    context::detach_from_kernel();
    if record.scheduling.binding.needs_care() {
        bind::own::end(record);
    }
    if sched::note_end(record) {
        record.finish();
    }
    if !fork::has_claimed() {
        // SAFETY: the destructors have run.
        unsafe { context::end_forking_thread() }
    }
    sched::leave();
}

/// # Safety
/// The task is alive.
unsafe fn finish(task: NonNull<Task>) {
    // SAFETY: the caller's promise.
    unsafe { task.cast::<Record>().as_ref() }.finish();
}
