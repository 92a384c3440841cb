//! What a thread can ask about its carrier.

use crate::rt::sched;

/// Runs `f`, which is about to block in a way that vstd cannot see, and lets other virtual threads
/// have the processor at once.
///
/// It is never needed for correctness: without it the runtime notices a blocked carrier within
/// about a millisecond. `f` runs right here, on the calling thread, so it need not be `Send`.
///
/// ```
/// let settings = vstd::runtime::blocking(|| std::fs::read_to_string("Cargo.toml"));
/// ```
pub fn blocking<R>(f: impl FnOnce() -> R) -> R {
    sched::release_processor();
    f()
}

/// The number of the carrier under the calling virtual thread, or `None` on an OS thread. It can
/// change at any call that blocks, so it is of use only for diagnosis.
#[must_use]
pub fn current_carrier() -> Option<usize> {
    sched::current_carrier()
}
