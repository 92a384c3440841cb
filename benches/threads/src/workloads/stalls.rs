//! Threads that hold their carrier: by computing, or by waiting where the runtime cannot see.

use super::basic::{join, start, total};
use crate::rt::os::unix::net::UnixStream;
use crate::rt::sync::mpsc;
use crate::rt::thread;
use harness::Job;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The caller sleeps a millisecond at a time, until the budget is spent and every spinner has run.
pub fn spinners(job: Job) {
    const NAP: Duration = Duration::from_millis(1);
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    static STOP: AtomicBool = AtomicBool::new(false);
    let spin = || {
        STARTED.fetch_add(1, Relaxed);
        // No pause instruction: a hypervisor would take it as a hint to deschedule the core.
        #[expect(clippy::missing_spin_loop)]
        while !STOP.load(Relaxed) {}
        1
    };
    // Another thread starts them, so that the delays while they start count on every runtime.
    let spinners = thread::spawn(move || total(start(job, spin)));
    let (begin, mut delays) = (Instant::now(), Vec::new());
    while delays.is_empty() || begin.elapsed() < job.budget || STARTED.load(Relaxed) < job.threads {
        let before = Instant::now();
        thread::sleep(NAP);
        delays.push(before.elapsed() - NAP);
    }
    STOP.store(true, Relaxed);
    harness::report(1, spinners.join().unwrap(), begin.elapsed(), &[("p99", harness::p99(delays))]);
}

/// Waits 100 to 400 µs inside std, as an unported database client would.
fn foreign_call(number: u64) -> u64 {
    std::thread::sleep(Duration::from_micros(100 + number * 97 % 301));
    number
}

pub fn foreign(job: Job, repeats: u64) -> u64 {
    total(start(job, move || (1..=repeats).map(foreign_call).sum()))
}

pub fn foreign_with_channel(job: Job, repeats: u64) -> u64 {
    let (sender, receiver) = mpsc::sync_channel(job.threads);
    let callers =
        start(job, move || (1..=repeats).for_each(|n| sender.send(foreign_call(n)).unwrap()));
    let sum = receiver.iter().sum();
    join(callers);
    sum
}

/// Each answer goes over a socket to a thread that is parked on it.
pub fn foreign_with_socket(job: Job, repeats: u64) -> u64 {
    total(start(job, move || {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let reader = thread::spawn(move || {
            let (mut answer, mut sum) = ([0; 8], 0);
            while far.read_exact(&mut answer).is_ok() {
                sum += u64::from_le_bytes(answer);
            }
            sum
        });
        (1..=repeats).for_each(move |n| near.write_all(&foreign_call(n).to_le_bytes()).unwrap());
        reader.join().unwrap()
    }))
}
