//! Programs that know nothing of vstd. Under `VSTD_THREADS=os` they are their own baseline.

use std as rt;

use vstd as _;

mod crates;
mod waits;
#[path = "../../threads/src/workloads/mod.rs"]
mod workloads;

use harness::Job;

unsafe extern "C" {
    fn produce_and_consume(pairs: usize, room: usize, each: u64) -> u64;
}

fn main() {
    let job = Job::from_args();
    let is_virtual = std::thread::spawn(vstd::thread::is_virtual).join().unwrap();
    assert_eq!(is_virtual, std::env::var_os("VSTD_THREADS").is_none(), "the wrong kind of thread");
    workloads::launch(if is_virtual { job } else { job.limit_platform_threads() }, run);
}

fn run(job: Job) {
    match job.workload {
        "c-queue" => {
            // SAFETY: only this thread calls it.
            job.measure(|job, each| unsafe { produce_and_consume(job.threads, job.size, each) })
        }
        "rayon" => job.measure(crates::rayon),
        "reqwest" => crates::reqwest(job),
        "service" => crates::service(),
        "child-wait" => waits::child(job),
        "file-lock" => waits::file_lock(job),
        "pthread-mutex" => waits::pthread_mutex(job),
        _ => workloads::run(job),
    }
}
