//! 10,000 tasks wait 100 ms each, all at once. A pool of 100 threads would need ten seconds.

use vstd::concurrent::{Executor, TaskError};
use vstd::thread;
use vstd::time::{Duration, Instant};

const TASKS: u64 = 10_000;
const WAIT: Duration = Duration::from_millis(100);

fn main() -> Result<(), TaskError> {
    let start = Instant::now();
    let executor = Executor::new();
    let submit = |number| {
        executor.submit(move || {
            thread::sleep(WAIT);
            number
        })
    };
    let tasks: Vec<_> = (1..=TASKS).map(submit).collect();
    let sum = tasks.into_iter().map(|task| task.join()).sum::<Result<u64, _>>()?;
    println!("{TASKS} tasks of {WAIT:?} took {:.0?}; their results sum to {sum}", start.elapsed());
    executor.close()
}
