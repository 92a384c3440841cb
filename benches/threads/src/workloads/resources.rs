//! What a process holds on to, and how often it wakes, when it has little to do.

use super::basic::{start, total};
use crate::rt::sync::Barrier;
use crate::rt::thread;
use harness::{Growth, Job};
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Writes to about `bytes` of stack, and returns `number` by way of all of it.
fn use_stack(bytes: usize, number: u64) -> u64 {
    const FRAME: usize = 4096;
    #[inline(never)]
    fn descend(frames: usize, number: u64) -> u64 {
        let mut frame = [number; FRAME / size_of::<u64>()];
        black_box(&mut frame);
        let below = if frames > 1 { descend(frames - 1, number) } else { number };
        if black_box(&frame).iter().all(|&word| word == below) { number } else { 0 }
    }
    if bytes == 0 { number } else { descend(bytes.div_ceil(FRAME), number) }
}

/// The job's threads use `bytes` of stack, and stay parked for the budget. Then `read` is called, and
/// each returns a number that must have lasted on its stack.
fn park_after<T>(job: Job, bytes: usize, read: impl FnOnce() -> T) -> (u64, T) {
    let barrier = Arc::new(Barrier::new(job.threads + 1));
    let shared = barrier.clone();
    let threads = start(job, move || {
        let mut kept = use_stack(bytes, 1);
        black_box(&mut kept);
        shared.wait();
        shared.wait();
        *black_box(&kept)
    });
    barrier.wait();
    thread::sleep(job.budget);
    let reading = read();
    barrier.wait();
    (total(threads), reading)
}

/// Threads that are all alive at once use `size` bytes of stack and end. As many idle ones follow.
pub fn deep_then_idle(job: Job) {
    let begin = Instant::now();
    let (deep, ()) = park_after(Job { budget: Duration::ZERO, ..job }, job.size, || ());
    let (idle, bytes) = park_after(job, 0, || harness::footprint("self").0);
    harness::report(2, deep + 2 * idle, begin.elapsed(), &[("bytes", bytes)]);
}

/// Threads use `size` bytes of stack, and then stay parked.
pub fn deep_then_parked(job: Job) {
    let growth = Growth::start();
    let (sum, (elapsed, bytes)) = park_after(job, job.size, || growth.stop());
    harness::report(1, sum, elapsed, &[("bytes", bytes)]);
}

/// Waves of threads that each wait inside std, use `size` bytes of stack, and end.
pub fn short_pins(job: Job) {
    const PIN: Duration = Duration::from_millis(20);
    let (begin, mut waves, mut sum) = (Instant::now(), 0, 0);
    while waves == 0 || begin.elapsed() < job.budget {
        waves += 1;
        sum += total(start(job, move || {
            std::thread::sleep(PIN);
            use_stack(job.size, waves)
        }));
    }
    harness::report(waves, sum, begin.elapsed(), &[("bytes", harness::peak_memory())]);
}

/// Each thread sleeps `size` milliseconds at a time. A tick that comes early does not count.
pub fn ticker(job: Job) {
    let period = job.size_as_time();
    let ticks = (job.budget.as_millis() / period.as_millis().max(1)).max(1) as u64;
    let tick = move |_: &u64| {
        let begin = Instant::now();
        thread::sleep(period);
        begin.elapsed() >= period
    };
    let (begin, before) = (Instant::now(), harness::wake_ups());
    let sum = total(start(job, move || (1..=ticks).filter(tick).sum()));
    harness::report(ticks, sum, begin.elapsed(), &[("wake_ups", harness::wake_ups() - before)]);
}
