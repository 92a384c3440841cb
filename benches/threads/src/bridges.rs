//! The workloads that lead out of virtual threads: to OS threads, and to futures.

use crate::workloads::basic::{start, total};
use harness::Job;
use std::hint::black_box;
use vstd::runtime::block_on;
use vstd::thread;

/// Batches of threads that bind themselves and end.
pub fn bind(job: Job, repeats: u64) -> u64 {
    let bound = |number| {
        let was_virtual = thread::is_virtual();
        thread::bind();
        if was_virtual && !thread::is_virtual() { number } else { 0 }
    };
    (1..=repeats).map(|number| total(start(job, move || bound(number)))).sum()
}

/// `size` is how often each future is pending.
pub fn block_on_futures(job: Job, repeats: u64) -> u64 {
    (1..=repeats).map(|number| block_on(harness::ready_after(job.size, number))).sum()
}

/// One future spawns batches of threads, and awaits their handles.
pub fn await_handles(job: Job, repeats: u64) -> u64 {
    block_on(async {
        let mut sum = 0;
        for number in 1..=repeats {
            for handle in start(job, move || black_box(number)) {
                sum += handle.await.unwrap();
            }
        }
        sum
    })
}
