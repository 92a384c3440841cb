use std::panic::resume_unwind;
use std::time::Duration;

use vstd::thread::{self, Builder, Scope, ScopedJoinHandle};

/// A timeout that is meant to pass.
pub const BRIEF: Duration = Duration::from_millis(20);

/// Gives another thread time to block, which a test needs to be sharp, but never to pass.
pub fn let_it_block() {
    thread::sleep(BRIEF);
}

/// Starts a platform thread for every fourth `index`, and otherwise a virtual one.
pub fn spawn_mixed<'scope, R: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    index: usize,
    body: impl FnOnce() -> R + Send + 'scope,
) -> ScopedJoinHandle<'scope, R> {
    let builder = if index.is_multiple_of(4) { Builder::new().platform() } else { Builder::new() };
    builder.spawn_scoped(scope, body).unwrap()
}

pub fn on_virtual_thread<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(body).join()).unwrap_or_else(|panic| resume_unwind(panic))
}

pub fn on_both_kinds(body: impl Fn() + Sync) {
    test_support::within_deadline(|| {
        body();
        on_virtual_thread(&body);
    });
}
