//! C's `errno`, for the functions that stand in for libc's.

use std::ffi::c_int;

#[inline]
pub(crate) fn get() -> c_int {
    // SAFETY: `errno` is this thread's, on whichever carrier it is.
    unsafe { libc::__errno_location().read() }
}

#[inline]
pub(crate) fn set(errno: c_int) {
    // SAFETY: as above.
    unsafe { libc::__errno_location().write(errno) }
}

/// Runs `body` for a caller in C, which finds `errno` as it left it. A panic aborts the process.
#[inline]
pub(crate) extern "C" fn keeping<R>(body: impl FnOnce() -> R) -> R {
    let before = get();
    let result = body();
    set(before);
    result
}
