//! Sees to the exit of the process.

use crate::rt::wait::cancel;

crate::context::stand_in!("exit", exit_shielded);

/// `exit` runs the caller's thread-local destructors, and then the process's handlers, on top of
/// whatever task called it. A cancellation of that task must not reach them.
extern "C" fn exit_shielded(status: libc::c_int) -> ! {
    static REAL: crate::sys::symbol::Next = crate::sys::symbol::Next::new(c"exit");
    // SAFETY: that is its type, and the caller asked for this call.
    cancel::shield(|| unsafe {
        REAL.get::<unsafe extern "C" fn(libc::c_int) -> !>().expect("libc has `exit`")(status)
    })
}

pub(crate) fn keep_linked() {
    std::hint::black_box(exit_shielded as *const ());
}
