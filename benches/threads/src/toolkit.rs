//! The workloads for what vstd has and std lacks.

use crate::workloads::basic::{start, total};
use harness::{Job, NEVER};
use std::hint::black_box;
use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use vstd::concurrent::{self, Executor, TaskError};
use vstd::sync::Semaphore;
use vstd::thread;

/// Runs the job's workload, which may be one of the std program's.
pub fn run(job: Job) {
    match job.workload {
        "semaphore" => job.measure(semaphore),
        "select" => job.measure(crate::selects::stream),
        "select-wait" => job.measure(crate::selects::round_trips),
        "executor" => job.measure(executor),
        "structured" => job.measure(structured),
        "cancel" => cancel(job, |start, end| {
            start();
            concurrent::sleep(NEVER).unwrap_err();
            end();
        }),
        "cancel-unwind" => cancel(job, |start, end| {
            let _end = DropGuard::new(end, |end| end());
            start();
            thread::sleep(NEVER);
        }),
        "cancel-hook" => cancel(job, |start, end| {
            concurrent::on_cancel(end, || {
                start();
                concurrent::sleep(NEVER).unwrap_err();
            })
        }),
        "on-cancel" => job.measure(on_cancel),
        "bind" => job.measure(crate::bridges::bind),
        "block-on" => job.measure(crate::bridges::block_on_futures),
        "await" => job.measure(crate::bridges::await_handles),
        _ => crate::workloads::run(job),
    }
}

/// `size` is the number of permits. When there are too few, holders yield, so that others queue.
fn semaphore(job: Job, repeats: u64) -> u64 {
    let semaphore = Arc::new(Semaphore::new(job.size));
    let hold = move |_: &u64| {
        let _permit = semaphore.acquire();
        if job.threads > job.size {
            thread::yield_now();
        }
    };
    total(start(job, move || (1..=repeats).inspect(hold).sum()))
}

fn executor(job: Job, repeats: u64) -> u64 {
    let batch = |number| {
        let executor = Executor::new();
        let submit = |_| executor.submit(move || black_box(number));
        let tasks: Vec<_> = (0..job.threads).map(submit).collect();
        tasks.into_iter().map(|task| task.join().unwrap()).sum::<u64>()
    };
    (1..=repeats).map(batch).sum()
}

fn structured(job: Job, repeats: u64) -> u64 {
    let batch = |number: u64| {
        concurrent::scope(|scope| {
            let fork = |_| scope.fork(move || Ok(black_box(number)));
            let subtasks: Vec<_> = (0..job.threads).map(fork).collect();
            subtasks.into_iter().map(|subtask| subtask.join()).sum::<Result<u64, TaskError>>()
        })
    };
    (1..=repeats).map(|number| batch(number).unwrap()).sum()
}

/// Subtasks set hooks that must never run. Only a thread that can be cancelled pays for one.
fn on_cancel(job: Job, repeats: u64) -> u64 {
    let guarded = |number| concurrent::on_cancel(|| unreachable!(), || black_box(number));
    let sum = concurrent::scope(|scope| {
        let fork = |_| scope.fork(move || Ok((1..=repeats).map(guarded).sum::<u64>()));
        let subtasks: Vec<_> = (0..job.threads).map(fork).collect();
        subtasks.into_iter().map(|subtask| subtask.join()).sum::<Result<u64, TaskError>>()
    });
    sum.unwrap()
}

/// What a subtask calls to be counted.
type Count<'a> = &'a (dyn Fn() + Sync);

/// Measures from the failure of a scope's body until the last of its sleeping subtasks has ended.
/// Each counts itself before it sleeps, and once it is cancelled.
fn cancel(job: Job, sleep: fn(Count, Count)) {
    let (started, ended, mut failed_at) = (Semaphore::new(0), AtomicU64::new(0), None);
    let scope = concurrent::scope(|scope| {
        for _ in 0..job.threads {
            scope.fork(|| {
                sleep(&|| started.add_permits(1), &|| _ = ended.fetch_add(1, Relaxed));
                Ok(())
            });
        }
        drop(started.acquire_many(job.threads));
        failed_at = Some(Instant::now());
        Err::<(), _>(TaskError::Cancelled)
    });
    assert!(scope.is_err());
    harness::report(1, ended.into_inner(), failed_at.unwrap().elapsed(), &[]);
}
