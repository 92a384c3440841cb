//! Starting, pausing and ending tasks.

use crate::{start, sum, total};
use harness::{FAN_OUT, Growth, Job, NEVER};
use std::array;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use tokio::sync::{Notify, Semaphore};
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

pub async fn yielding(job: Job, repeats: u64) -> u64 {
    let work = move || async move {
        sum!(number in repeats => {
            yield_now().await;
            number
        })
    };
    total(start(job, work)).await
}

pub async fn spawn(job: Job, repeats: u64) -> u64 {
    sum!(number in repeats => total(start(job, move || async move { black_box(number) })).await)
}

pub async fn tree(job: Job, repeats: u64) -> u64 {
    #[expect(clippy::manual_async_fn, reason = "the recursion needs `Send` spelled out")]
    fn branch(leaves: usize, number: u64) -> impl Future<Output = u64> + Send {
        async move {
            if leaves <= 1 {
                return number;
            }
            let children: [_; FAN_OUT] =
                array::from_fn(|_| tokio::spawn(branch(leaves / FAN_OUT, number)));
            let mut sum = 0;
            for child in children {
                sum += child.await.unwrap();
            }
            sum
        }
    }
    sum!(number in repeats => branch(job.threads, number).await)
}

pub async fn join_set(job: Job, repeats: u64) -> u64 {
    sum!(number in repeats => {
        let set: JoinSet<_> = (0..job.threads).map(|_| async move { black_box(number) }).collect();
        set.join_all().await.iter().sum::<u64>()
    })
}

pub async fn sleepers(job: Job, repeats: u64) -> u64 {
    let nap = job.size_as_time();
    let work = move || async move {
        sum!(number in repeats => {
            let start = Instant::now();
            sleep(nap).await;
            if start.elapsed() >= nap { number } else { 0 }
        })
    };
    total(start(job, work)).await
}

/// Lets one task wait until all the others have started.
struct Roll {
    absent: AtomicUsize,
    complete: Notify,
}

impl Roll {
    fn leak(job: Job) -> &'static Roll {
        Box::leak(Box::new(Roll { absent: job.threads.into(), complete: Notify::new() }))
    }

    fn answer(&self) {
        if self.absent.fetch_sub(1, Relaxed) == 1 {
            self.complete.notify_one();
        }
    }
}

pub async fn live(job: Job) {
    let (roll, gate) = (Roll::leak(job), Arc::new(Semaphore::new(0)));
    let shared = gate.clone();
    let growth = Growth::start();
    let tasks = start(job, move || async move {
        roll.answer();
        u64::from(shared.acquire().await.is_err())
    });
    roll.complete.notified().await;
    let (elapsed, bytes) = growth.stop();
    gate.close();
    harness::report(1, total(tasks).await, elapsed, &[("bytes", bytes)]);
}

/// Measures from the cancellation of sleeping tasks until the last has ended.
pub async fn cancel(job: Job) {
    let roll = Roll::leak(job);
    let sleeper = |_| async {
        roll.answer();
        sleep(NEVER).await;
    };
    let mut set: JoinSet<_> = (0..job.threads).map(sleeper).collect();
    roll.complete.notified().await;
    let (start, mut cancelled) = (Instant::now(), 0);
    set.abort_all();
    while let Some(ending) = set.join_next().await {
        cancelled += u64::from(ending.is_err_and(|error| error.is_cancelled()));
    }
    harness::report(1, cancelled, start.elapsed(), &[]);
}
