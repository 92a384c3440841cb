//! The scheduler, as a program sees it. Each test has a process, and so a runtime, of its own.

#![cfg(target_os = "linux")]

mod carriers;
mod fairness;
mod settings;
mod threads;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vstd::thread::{self, JoinHandle};

/// The OS threads of a test with no spare carrier: the runner's two, the monitor, the scavenger,
/// and the one that waits for the `vstd` command.
const BYSTANDERS: usize = 5;

/// Runs `body` on a virtual thread of a new process with `parallelism` processors.
#[track_caller]
fn on_virtual_threads(parallelism: &str, body: fn()) {
    if has_virtual_threads() {
        test_support::isolated(&[("VSTD_PARALLELISM", parallelism)], || {
            thread::spawn(body).join().unwrap();
        });
    }
}

fn has_virtual_threads() -> bool {
    test_support::within_deadline(|| thread::spawn(thread::is_virtual).join().unwrap())
}

fn spawn_many<T: Send + 'static>(
    count: usize,
    body: impl FnOnce() -> T + Clone + Send + 'static,
) -> Vec<JoinHandle<T>> {
    (0..count).map(|_| thread::spawn(body.clone())).collect()
}

fn join_all<T>(handles: Vec<JoinHandle<T>>) -> Vec<T> {
    handles.into_iter().map(|handle| handle.join().unwrap()).collect()
}

/// A flag that threads poll without calling into vstd.
#[derive(Clone, Default)]
struct Flag(Arc<AtomicBool>);

impl Flag {
    fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn spin_until_raised(&self) {
        while !self.is_raised() {
            std::hint::spin_loop();
        }
    }
}
