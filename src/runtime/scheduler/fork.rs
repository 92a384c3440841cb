//! A forked child has no carriers, and shares its parent's reactor. So there the thread that forked
//! stays mounted for good, and new threads are OS threads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::switch;

static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

#[inline]
pub(in crate::runtime) fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// A child that is forked before this call can start a scheduler of its own.
pub(super) fn watch() {
    crate::runtime::fork_hook::keep_linked();
    IS_WATCHING.store(true, Relaxed);
}

/// Called in each forked child.
pub(in crate::runtime) fn note_fork() {
    IS_CHILD.store(IS_WATCHING.load(Relaxed), Relaxed);
    switch::forget_carrier();
    crate::context::note_fork();
}

/// Ends the virtual thread that forked, in the child, which lives on if it has other threads.
pub(super) fn end_forking_thread() -> ! {
    loop {
        // SAFETY: the thread's destructors have run, and there is no scheduler to return to.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
}
