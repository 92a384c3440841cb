//! A forked child has no carriers, and shares its parent's reactor. So there the thread that forked
//! stays mounted for good, and new threads are OS threads.

use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::switch;

static IS_CHILD: AtomicBool = AtomicBool::new(false);

#[inline]
pub(super) fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

pub(super) fn watch() {
    extern "C" fn in_child() {
        IS_CHILD.store(true, Relaxed);
        switch::forget_carrier();
    }

    static REGISTERED: Once = Once::new();
    // SAFETY: the handler only writes memory, which is safe in a forked child.
    REGISTERED.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
    });
}

/// Ends the virtual thread that forked, in the child, which lives on if it has other threads.
pub(super) fn end_forking_thread() -> ! {
    loop {
        // SAFETY: the thread's destructors have run, and there is no scheduler to return to.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
}
