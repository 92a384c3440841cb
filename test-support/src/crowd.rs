//! Shows that threads blocked in some call cost no OS threads.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::{eventually, os_threads};

/// The spare carriers that a loaded machine can cause, by making a carrier look stuck.
const SPARES: usize = 8;

/// A number of threads that are all to block in the same call.
pub struct Crowd {
    /// How many threads to start.
    pub size: usize,
    arrived: AtomicUsize,
    limit: AtomicUsize,
}

impl Crowd {
    /// To be called by each thread, right before the call in which it blocks.
    pub fn arrive(&self) {
        self.arrived.fetch_add(1, SeqCst);
    }

    /// Waits until all have arrived, and counts the OS threads. To be called before any is released.
    pub fn measure(&self) {
        eventually("the whole crowd has arrived", || self.arrived.load(SeqCst) == self.size);
        // Lets the last ones get from their arrival into the call.
        thread::sleep(Duration::from_millis(20));
        let limit = self.limit.load(SeqCst);
        let what = format!("{} blocked threads need at most {limit} OS threads", self.size);
        eventually(&what, || os_threads() <= limit);
        self.limit.store(os_threads() + SPARES, SeqCst);
    }
}

/// Runs `scenario` with 100 threads, which start every carrier of parallelism 64, and then with 2,000,
/// which must need no more OS threads.
///
/// The caller must have the process to itself, and have checked that threads are virtual.
pub fn crowds_need_no_os_threads(scenario: impl Fn(&Crowd)) {
    let mut limit = usize::MAX;
    for size in [100, 2000] {
        let crowd = Crowd { size, arrived: 0.into(), limit: limit.into() };
        scenario(&crowd);
        limit = crowd.limit.into_inner();
        assert_ne!(limit, usize::MAX, "the scenario never measured");
    }
}
