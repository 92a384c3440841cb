//! A child that `clone` makes in its parent's memory also has its parent's thread-locals, and no wiped
//! page to tell it so. If it unmounted, it would go on to run other threads in the wrong process.

use std::ffi::{c_int, c_void};
use std::mem;

use crate::rt::task::pin::Pin;
use crate::sys::symbol::Next;

crate::context::stand_in!("clone", clone_pinned);

type Opaque = *mut c_void;

/// Variadic in C. Both supported ABIs pass these arguments to it as they do to this.
unsafe extern "C" fn clone_pinned(
    run: Opaque,
    stack: Opaque,
    flags: c_int,
    argument: Opaque,
    parent_id: Opaque,
    locals: Opaque,
    child_id: Opaque,
) -> c_int {
    type Real = unsafe extern "C" fn(Opaque, Opaque, c_int, Opaque, ...) -> c_int;
    static REAL: Next = Next::new(c"clone");

    let pin = Pin::new();
    // SAFETY: that is its type, and the caller's arguments are passed on.
    let child = unsafe {
        let real = REAL.get::<Real>().expect("libc has `clone`");
        real(run, stack, flags, argument, parent_id, locals, child_id)
    };
    let sharing = flags & (libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_SETTLS);
    if child > 0 && sharing == libc::CLONE_VM {
        // The child runs on beside us, and nothing says when it has ended.
        mem::forget(pin);
    }
    child
}

pub(crate) fn keep_linked() {
    std::hint::black_box(clone_pinned as *const ());
}
