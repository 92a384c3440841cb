//! Tells the runtime that it is in a forked child, where the kernel wipes no memory for it.
//!
//! The child runs its handlers in the order of registration, and a program's own may unlock a mutex
//! whose waiters stayed behind. So this one is registered before `main`, and runs first.

use std::hint;

use super::wait_queue;
use crate::sys::fork;

// SAFETY: the loader calls each entry of this section as a C function, and this one is.
#[unsafe(link_section = ".init_array.00101")]
#[used]
static REGISTER: extern "C" fn() = {
    extern "C" fn register() {
        wait_queue::forget_all_in_children();
        // SAFETY: the handler only writes memory, which is safe in a forked child.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    register
};

extern "C" fn in_child() {
    // SAFETY: the child has one thread, and no code forks while it holds a queue.
    unsafe { wait_queue::forget_all() };
    #[cfg(virtual_threads)]
    crate::context::leave_carrier_behind();
    fork::note_fork();
}

/// A linker drops the parts of a static library that nothing refers to.
#[inline]
pub(super) fn keep_linked() {
    hint::black_box(&REGISTER);
}
