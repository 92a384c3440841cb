//! Starts the runtime when it is first needed, along with the layers above it.

use std::io;

use crate::observe::settings::{self as observers, Variables};
use crate::rt::process::setup::{self, Info};
use crate::rt::spawn::handle::{self, Options, Spawned};

pub(super) fn start_upper_layers(given: &Variables) -> io::Result<()> {
    #[cfg(virtual_threads)]
    crate::per_thread::keep_linked();
    #[cfg(intercept)]
    crate::intercept::allocator::examine();
    observers::start(given)
}

/// What the runtime runs on. Starts it, if nothing has yet.
///
/// ```
/// println!("{}", vstd::runtime::info()?); // virtual threads on io_uring, parallelism 8 (…)
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
/// Fails as [`Builder::start`](crate::runtime::Builder::start) does, but never because the runtime has started.
pub fn info() -> io::Result<&'static Info> {
    setup::info(|| start_upper_layers(&Variables::new())).inspect(|_| observers::finish_start())
}

pub(crate) fn start_for_spawn() -> io::Result<()> {
    setup::start_for_spawn(|| start_upper_layers(&Variables::new()))?;
    setup::started().inspect(|_| observers::finish_start());
    Ok(())
}

/// # Safety
/// Whatever `F` and `T` borrow must outlive the thread, and the returned value.
#[inline]
#[track_caller]
pub(crate) unsafe fn spawn<F, T>(options: Options, closure: F) -> io::Result<Spawned<T>>
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    #[cfg(virtual_threads)]
    crate::rt::process::test_output::pass_on();
    // SAFETY: the caller's promise.
    unsafe { handle::spawn(options, closure, start_for_spawn) }
}
