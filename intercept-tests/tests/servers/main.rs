//! Unmodified clients against real servers, which `.ci/steps/intercept` starts.

mod deadlines;
mod http;
mod postgresql;
mod redis;
mod spans;

use std::thread;
use std::time::Duration;

use test_support::eventually;
use vstd::thread::JoinHandle;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run .ci/steps/intercept"))
}

/// Runs `body` in a process of its own, with carriers to spare.
fn on_two_processors(body: impl FnOnce()) {
    let settings =
        [("VSTD_THREADS", "virtual"), ("VSTD_PARALLELISM", "2"), ("VSTD_MAX_CARRIERS", "200")];
    let outcome = test_support::in_subprocess(&settings, body);
    outcome.assert_success();
    eprint!("{}", outcome.stderr);
}

/// Counts OS threads. The peak is only reported: a loaded machine makes carriers look stuck.
#[derive(Default)]
struct Census {
    peak: usize,
}

impl Census {
    fn take(&mut self) -> usize {
        let now = test_support::os_threads();
        self.peak = self.peak.max(now);
        now
    }

    /// Waits until all threads are blocked, and checks that they are on fewer than 16 OS threads.
    fn once(&mut self, mut all_are_blocked: impl FnMut() -> bool) {
        eventually("every thread is blocked", || {
            self.take();
            all_are_blocked()
        });
        eventually("there are fewer than 16 OS threads", || self.take() < 16);
    }

    fn join<T>(mut self, what: &str, threads: Vec<JoinHandle<T>>) -> Vec<T> {
        let join = |thread: JoinHandle<T>| {
            while !thread.is_finished() {
                self.take();
                thread::sleep(Duration::from_millis(5));
            }
            thread.join().unwrap()
        };
        let results: Vec<_> = threads.into_iter().map(join).collect();
        eprintln!("{what}: {} threads on at most {} OS threads", results.len(), self.peak);
        results
    }
}
