//! The link from a thread to the carrier under it.

use std::cell::Cell;
use std::ptr::{self, NonNull};

use crate::context::Housekeeping;
use crate::sys::fork;

thread_local! {
    /// The first field of a virtual thread's carrier, while it runs. In a carrier's own block, its own.
    static CARRIER: Cell<*const Housekeeping> = const { Cell::new(ptr::null()) };
}

/// Valid until the caller next unmounts. A child process has no carrier.
#[inline(always)]
pub(crate) fn carrier() -> Option<NonNull<Housekeeping>> {
    NonNull::new(CARRIER.get().cast_mut()).filter(|_| fork::has_claimed())
}

/// # Safety
/// `carrier` is null, or points to the carrier under the caller, and is cleared before that changes.
#[inline(always)]
pub(crate) unsafe fn set_carrier(carrier: *const Housekeeping) {
    CARRIER.set(carrier);
}

#[inline(always)]
pub(crate) fn is_mounted() -> bool {
    carrier().is_some()
}

/// Runs `f`, which waits for one of the runtime's locks and does not unmount.
pub(crate) fn wait_in_runtime<R>(f: impl FnOnce() -> R) -> R {
    match carrier() {
        // SAFETY: the promise made to `set_carrier`.
        Some(carrier) => unsafe { carrier.as_ref() }.during(f),
        None => f(),
    }
}
