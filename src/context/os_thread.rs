//! The runtime's own OS threads.

use std::io;

use super::arch::Modes;
use crate::sys::os_thread;

/// How many OS threads glibc knows to be alive. The runtime has started.
#[cfg(all_threads)]
pub(crate) fn os_thread_count() -> u32 {
    super::tls::layout::layout().thread_count.load(std::sync::atomic::Ordering::SeqCst)
}

/// Starts an OS thread with every signal blocked, and the floating-point modes of a new program. Its
/// creator's could make the runtime's arithmetic trap. If `body` panics, the process aborts.
pub(crate) fn spawn_os_thread(
    name: String,
    stack_size: usize,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    os_thread::spawn(name, stack_size, move || {
        // SAFETY: nothing has run yet.
        unsafe { Modes::initial(false).restore(false) };
        body();
    })
}
