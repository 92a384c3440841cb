//! tokio. `cores=0` asks for the current-thread runtime.

mod sockets;
mod sync;
mod tasks;

use harness::Job;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;

fn main() {
    let job = Job::from_args();
    let rt = &runtime(job);
    let _inside = rt.enter();
    match job.workload {
        "yield" => measure(rt, job, tasks::yielding),
        "spawn" | "await" => measure(rt, job, tasks::spawn),
        "tree" => measure(rt, job, tasks::tree),
        "scope" | "executor" | "structured" => measure(rt, job, tasks::join_set),
        "sleepers" => measure(rt, job, tasks::sleepers),
        "sleepers-again" => job.measure_again(|job, n| in_task(rt, tasks::sleepers(job, n))),
        "live" => in_task(rt, tasks::live(job)),
        "cancel" | "cancel-unwind" | "cancel-hook" => in_task(rt, tasks::cancel(job)),
        "ping-pong" => measure(rt, job, sync::ping_pong),
        "timed-recv" => measure(rt, job, sync::timed_recv),
        "bounded" => measure(rt, job, sync::bounded),
        "select" => measure(rt, job, sync::select),
        "select-wait" => measure(rt, job, sync::select_wait),
        "unbounded" => measure(rt, job, sync::unbounded),
        "mutex" => measure(rt, job, sync::mutex),
        "mutex-yield" => measure(rt, job, sync::mutex_yield),
        "rwlock" => measure(rt, job, sync::rwlock),
        "barrier" => measure(rt, job, sync::barrier),
        "once-race" => measure(rt, job, sync::once_race),
        "semaphore" => measure(rt, job, sync::semaphore),
        "timed-read" => measure(rt, job, sockets::timed_read),
        "unix" => measure(rt, job, sockets::unix),
        "udp" => measure(rt, job, sockets::udp),
        "bulk" => measure(rt, job, sockets::bulk),
        "echo" => in_task(rt, sockets::serve(job, |_| ())),
        "busy-echo" => in_task(rt, sockets::serve(job, harness::compute)),
        "block-on" => job.measure(|job, repeats| {
            (1..=repeats).map(|number| rt.block_on(harness::ready_after(job.size, number))).sum()
        }),
        "main-spawn" => job.measure(|job, repeats| rt.block_on(tasks::spawn(job, repeats))),
        "main-send" => job.measure(|job, repeats| rt.block_on(sync::send(job, repeats))),
        "main-ping-pong" => job.measure(|job, repeats| rt.block_on(sync::ping_pong(job, repeats))),
        _ => job.unknown(),
    }
}

/// A driver that is on is polled whenever a worker runs out of tasks, so each workload gets only
/// those that it needs. From `main`, though, it is faster with both.
fn runtime(job: Job) -> Runtime {
    let mut builder =
        if job.cores == 0 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(job.cores.max(1)).event_interval(1024);
    match job.workload {
        "echo" | "busy-echo" | "unix" | "udp" | "bulk" => builder.enable_io(),
        "sleepers" | "sleepers-again" | "timed-recv" => builder.enable_time(),
        name if name.starts_with("cancel") => builder.enable_time(),
        name if name == "timed-read" || name.starts_with("main-") => builder.enable_all(),
        _ => &mut builder,
    };
    builder.build().unwrap()
}

fn in_task<T: Send + 'static>(rt: &Runtime, work: impl Future<Output = T> + Send + 'static) -> T {
    rt.block_on(rt.spawn(unconstrained(work))).unwrap()
}

fn measure<F>(rt: &Runtime, job: Job, work: impl Fn(Job, u64) -> F)
where
    F: Future<Output = u64> + Send + 'static,
{
    job.measure(|job, repeats| in_task(rt, work(job, repeats)));
}

/// Starts the job's tasks, each from a clone of `work`.
fn start<F>(job: Job, work: impl FnOnce() -> F + Clone) -> Vec<JoinHandle<F::Output>>
where
    F: Future<Output: Send> + Send + 'static,
{
    (0..job.threads).map(|_| tokio::spawn(unconstrained(work.clone()()))).collect()
}

/// Joins tasks, and adds up what they return.
async fn total(tasks: impl IntoIterator<Item = JoinHandle<u64>>) -> u64 {
    let mut sum = 0;
    for task in tasks {
        sum += task.await.unwrap();
    }
    sum
}

async fn join(tasks: Vec<JoinHandle<()>>) {
    for task in tasks {
        task.await.unwrap();
    }
}

/// Adds up what `$step` gives for each number. A macro, since an async closure that borrows
/// cannot yet be required to be `Send`.
macro_rules! sum {
    ($number:ident in $repeats:expr => $step:expr) => {{
        let mut sum = 0_u64;
        for $number in 1..=$repeats {
            sum += $step;
        }
        sum
    }};
}
use sum;
