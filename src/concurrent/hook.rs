//! Carries a cancellation into a wait that vstd cannot end.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Cancelled;
use super::scoped_value::Bindings;
use crate::rt::wake::waker::Event;
use crate::rt::{Reason, Wait, Wake, cancel};
use crate::thread;

/// Runs `body` and returns its value. If the caller is cancelled before that ends, or has been
/// already, `hook` runs at once on another thread.
///
/// The hook is there to end a wait that vstd cannot: it kills a child, say, or asks a server to
/// abandon a query. It may borrow and may block. It runs shielded, sees the caller's scoped values,
/// and has ended when this returns. Its running counts as an interruption, so a scope around it
/// fails with the cancellation or the timeout, whatever `body` returns.
///
/// ```
/// use vstd::concurrent::{self, ScopeBuilder, TaskError};
/// use vstd::time::Duration;
///
/// // vstd cannot cancel a wait on std's channel.
/// let (stop, stopped) = std::sync::mpsc::channel();
/// let outcome = ScopeBuilder::new().timeout(Duration::from_millis(5)).all_succeed(|_| {
///     Ok(concurrent::on_cancel(|| stop.send(()).unwrap(), || stopped.recv()))
/// });
/// assert!(matches!(outcome, Err(TaskError::TimedOut)));
/// ```
///
/// # Panics
/// A panic of `body`, or else of `hook`, goes on once both have ended. Panics before it calls
/// `body` if the hook's thread cannot be started.
#[track_caller]
pub fn on_cancel<R>(hook: impl FnOnce() + Send, body: impl FnOnce() -> R) -> R {
    if !cancel::is_cancellable() {
        return body();
    }
    let (body_ended, ended_cancelled) = (Event::new(), AtomicBool::new(false));
    let bindings = Bindings::current();
    // A deadline is announced by nobody, so a thread has to wait for it from the start.
    let watch = || {
        let reason = Reason::Object("cancellation", (&raw const body_ended).addr());
        let wake = body_ended.wait(Wait::new(reason).cancellable());
        // The body may have noticed first. The event orders the flag.
        if wake == Wake::Cancelled || ended_cancelled.load(Relaxed) {
            // SAFETY: the bindings were made outside this call, which outlasts the thread.
            unsafe { bindings.apply(|| cancel::shield(hook)) }
        }
    };
    let outcomes = thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        let of_body = panic::catch_unwind(AssertUnwindSafe(body));
        ended_cancelled.store(cancel::is_requested(), Relaxed);
        body_ended.set();
        (of_body, cancel::shield(|| watcher.join()))
    });
    match outcomes {
        (Ok(value), Ok(())) => value,
        (Err(payload), Ok(())) => panic::resume_unwind(payload),
        (Err(payload), _) if !payload.is::<Cancelled>() => panic::resume_unwind(payload),
        (_, Err(payload)) => panic::resume_unwind(payload),
    }
}
