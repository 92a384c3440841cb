//! Begins and ends subscriptions.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{fmt, io, mem};

use super::event::{Event, EventKind};
use super::listeners::{self, Batch, Listener};
use crate::rt::pinned;

/// How long an exiting process waits for its listeners.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Keeps a handler subscribed. Dropping it waits until the handler has had the events so far.
#[must_use = "the handler is unsubscribed when this is dropped"]
pub struct Subscription(Arc<Listener>);

/// Calls `handler` with each event of the given `kinds`, in order, on an OS thread of its own.
///
/// The program never waits for the handler. If that falls 65,536 events behind, new ones are
/// dropped and [counted](Subscription::dropped). A panic in it skips only that event.
///
/// ```
/// use vstd::runtime::diagnostics::{Detail, EventKind};
///
/// let subscription = vstd::runtime::subscribe(&[EventKind::Pinned], |event| {
///     if let (Some(thread), Detail::Pinned(pinning)) = (&event.thread, &event.detail) {
///         eprintln!("{thread} held its carrier for {:?}", pinning.duration);
///     }
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
/// Fails if an OS thread cannot be started.
pub fn subscribe(
    kinds: &[EventKind],
    mut handler: impl FnMut(&Event) + Send + 'static,
) -> io::Result<Subscription> {
    listen(kinds, move |batch| {
        for event in batch.events {
            let _ = panic::catch_unwind(AssertUnwindSafe(|| handler(event)));
        }
    })
}

pub(super) fn listen(
    kinds: &[EventKind],
    handler: impl FnMut(Batch<'_>) + Send + 'static,
) -> io::Result<Subscription> {
    let subscription = Subscription(listeners::add(kinds, handler)?);
    #[cfg(virtual_threads)]
    if kinds.contains(&EventKind::Pinned) {
        super::pinning::watch()?;
    }
    flush_at_exit();
    Ok(subscription)
}

/// The listeners that go still hear of the pinnings found so far.
fn close(is_chosen: impl Fn(&Arc<Listener>) -> bool, timeout: Duration) {
    #[cfg(virtual_threads)]
    super::pinning::report_all();
    listeners::close(is_chosen, timeout);
}

fn flush_at_exit() {
    unsafe extern "C" {
        safe fn atexit(function: extern "C" fn()) -> std::ffi::c_int;
    }

    extern "C" fn flush() {
        pinned(|| close(|_| true, EXIT_TIMEOUT));
    }

    static REGISTERED: Once = Once::new();
    if cfg!(all(any(unix, windows), not(miri))) {
        REGISTERED.call_once(|| _ = atexit(flush));
    }
}

impl Subscription {
    /// How many events have been dropped because the handler was too far behind.
    #[must_use]
    pub fn dropped(&self) -> u64 {
        pinned(|| self.0.dropped())
    }

    /// Keeps the handler subscribed until the process exits, when it gets the last events.
    pub fn detach(self) {
        mem::forget(self);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        pinned(|| close(|listener| Arc::ptr_eq(listener, &self.0), Duration::MAX));
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("kinds", &self.0.kinds).finish_non_exhaustive()
    }
}
