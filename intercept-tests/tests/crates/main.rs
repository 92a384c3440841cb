//! Popular crates, unmodified, with the feature `all-threads`. These back the table in docs/all-threads.md.

mod logging;
mod service;
mod waits;

use std::thread;

/// Runs `body` in a process of its own, in which std's threads are virtual.
fn with_virtual_threads(more: &[(&str, &str)], body: impl FnOnce()) -> test_support::Outcome {
    let settings = [("VSTD_THREADS", "virtual"), ("VSTD_PARALLELISM", "2")];
    let outcome = test_support::in_subprocess(&[&settings, more].concat(), || {
        assert!(thread::spawn(vstd::thread::is_virtual).join().unwrap());
        body();
    });
    outcome.assert_success();
    outcome
}

/// Runs `body` on `count` threads, all of which are alive when it calls its second argument.
fn all_alive(count: usize, body: impl Fn(usize, &dyn Fn()) + Sync) {
    let (barrier, body) = (&std::sync::Barrier::new(count), &body);
    thread::scope(|scope| {
        (0..count).for_each(|index| _ = scope.spawn(move || body(index, &|| _ = barrier.wait())));
    });
}
