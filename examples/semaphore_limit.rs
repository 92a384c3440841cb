//! 1,000 tasks share a service that takes 20 callers at a time. A semaphore sets that limit, where
//! a program on OS threads would have used a pool of 20.

use vstd::concurrent::{self, TaskError};
use vstd::sync::Semaphore;
use vstd::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use vstd::thread;
use vstd::time::Duration;

const TASKS: usize = 1000;

static PLACES: Semaphore = Semaphore::new(20);

#[derive(Default)]
struct Service {
    callers: AtomicUsize,
    peak: AtomicUsize,
    served: AtomicUsize,
}

impl Service {
    fn call(&self) {
        self.peak.fetch_max(self.callers.fetch_add(1, SeqCst) + 1, SeqCst);
        thread::sleep(Duration::from_millis(10));
        self.callers.fetch_sub(1, SeqCst);
        self.served.fetch_add(1, SeqCst);
    }
}

fn main() -> Result<(), TaskError> {
    let service = Service::default();
    concurrent::scope(|scope| {
        // Holding every place until all are forked makes them arrive as a crowd.
        let _closed = PLACES.acquire_many(PLACES.available_permits());
        for _ in 0..TASKS {
            scope.fork(|| {
                let _place = PLACES.acquire();
                service.call();
                Ok(())
            });
        }
        Ok::<_, TaskError>(())
    })?;
    println!("served {:?} tasks, at most {:?} at a time", service.served, service.peak);
    Ok(())
}
