//! Runs a few threads against one shared value that waits through the wait queue.

use std::rc::Rc;

use loom::cell::Cell;
use loom::thread;

use crate::rt::wait::blocker::Blocker;
use crate::rt::wait_queue;

/// Explores `parties` on a fresh `make()`, and then runs `check` on what they leave.
///
/// Loom's threads take turns on one OS thread, so nothing here need be `Send`. The wait queue adds
/// many steps to each run, so these get two preemptions, unless `LOOM_MAX_PREEMPTIONS` says more.
pub(super) fn explore<S: 'static, const N: usize>(
    make: impl Fn() -> S + Send + Sync + 'static,
    parties: [fn(&S); N],
    check: fn(&S),
) {
    explore_with(2, make, parties, check);
}

/// Like [`explore`], with that many preemptions.
pub(super) fn explore_with<S: 'static, const N: usize>(
    preemptions: usize,
    make: impl Fn() -> S + Send + Sync + 'static,
    parties: [fn(&S); N],
    check: fn(&S),
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        // Made before any thread, so that making the table orders nothing between them.
        drop(wait_queue::lock(0));
        let shared = Rc::new(make());
        let spawn = |&party: &fn(&S)| {
            let shared = shared.clone();
            thread::spawn(move || party(&shared))
        };
        let threads: Vec<_> = parties[1..].iter().map(spawn).collect();
        parties[0](&shared);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        check(&shared);
    });
}

/// Runs `f` so that each cancellable wait in it races its waker.
pub(super) fn cancelled<R>(f: impl FnOnce() -> R) -> R {
    Blocker::enter().run_as_task(Box::new(|| true), f)
}

/// Loom fails the model if two threads use this without an ordering between them.
pub(super) struct Tally(Cell<u32>);

impl Tally {
    pub(super) fn new() -> Tally {
        Tally(Cell::new(0))
    }

    pub(super) fn add(&self) {
        self.0.set(self.0.get() + 1);
    }

    pub(super) fn get(&self) -> u32 {
        self.0.get()
    }
}
