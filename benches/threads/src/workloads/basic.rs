//! The workloads that need only the part of std's API that may has too, which compiles them as well.

use crate::rt::net::TcpListener;
use crate::rt::sync::{Barrier, Mutex, mpsc};
use crate::rt::thread::{self, JoinHandle};
use harness::{Growth, Job};
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

pub fn run(job: Job) {
    match job.workload {
        "yield" => job.measure(yielding),
        // A platform thread is bound from the start.
        "spawn" | "bind" => job.measure(spawn),
        "unbounded" => job.measure(unbounded),
        "mutex" => job.measure(|job, repeats| mutex(job, repeats, || ())),
        "mutex-yield" => job.measure(|job, repeats| mutex(job, repeats, thread::yield_now)),
        "sleepers" => job.measure(sleepers),
        "sleepers-again" => job.measure_again(sleepers),
        "live" => live(job),
        "echo" => serve(job, |_| ()),
        "busy-echo" => serve(job, harness::compute),
        _ => job.unknown(),
    }
}

/// Starts the job's threads, each with a clone of `work`.
pub fn start<T: Send + 'static>(
    job: Job,
    work: impl FnOnce() -> T + Clone + Send + 'static,
) -> Vec<JoinHandle<T>> {
    (0..job.threads).map(|_| thread::spawn(work.clone())).collect()
}

/// Joins threads, and adds up what they return.
pub fn total(threads: Vec<JoinHandle<u64>>) -> u64 {
    threads.into_iter().map(|thread| thread.join().unwrap()).sum()
}

pub fn join(threads: Vec<JoinHandle<()>>) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

fn yielding(job: Job, repeats: u64) -> u64 {
    total(start(job, move || (1..=repeats).inspect(|_| thread::yield_now()).sum()))
}

fn spawn(job: Job, repeats: u64) -> u64 {
    (1..=repeats).map(|number| total(start(job, move || black_box(number)))).sum()
}

fn unbounded(job: Job, repeats: u64) -> u64 {
    let (sender, receiver) = mpsc::channel();
    let producers = start(job, move || (1..=repeats).for_each(|n| sender.send(n).unwrap()));
    let sum = receiver.iter().sum();
    join(producers);
    sum
}

fn mutex(job: Job, repeats: u64, while_held: impl Fn() + Copy + Send + 'static) -> u64 {
    let sum = Arc::new(Mutex::new(0));
    let shared = sum.clone();
    join(start(job, move || {
        for number in 1..=repeats {
            let mut sum = shared.lock().unwrap();
            while_held();
            *sum += number;
        }
    }));
    *sum.lock().unwrap()
}

/// A thread that wakes early does not count.
fn sleepers(job: Job, repeats: u64) -> u64 {
    let nap = job.size_as_time();
    let sleep = move |_: &u64| {
        let start = Instant::now();
        thread::sleep(nap);
        start.elapsed() >= nap
    };
    total(start(job, move || (1..=repeats).filter(sleep).sum()))
}

/// Measures up to the moment when every thread has started. `size` is the stack size, unless zero.
fn live(job: Job) {
    let (all_started, wait) = mpsc::channel();
    let shared = Arc::new((AtomicUsize::new(0), Barrier::new(job.threads + 1)));
    let growth = Growth::start();
    let spawn = |_| {
        let (shared, all_started) = (shared.clone(), all_started.clone());
        let builder = thread::Builder::new();
        let builder = if job.size > 0 { builder.stack_size(job.size) } else { builder };
        let thread = builder.spawn(move || {
            if shared.0.fetch_add(1, Relaxed) + 1 == job.threads {
                all_started.send(()).unwrap();
            }
            shared.1.wait();
            1
        });
        thread.unwrap()
    };
    let threads = (0..job.threads).map(spawn).collect();
    wait.recv().unwrap();
    let (elapsed, bytes) = growth.stop();
    shared.1.wait();
    harness::report(1, total(threads), elapsed, &[("bytes", bytes)]);
}

fn serve(job: Job, handle: impl Fn(&mut [u8]) + Copy + Send + 'static) {
    let listener = TcpListener::bind(harness::LOOPBACK).unwrap();
    harness::report_port(listener.local_addr());
    for stream in listener.incoming() {
        let stream = stream.unwrap();
        thread::spawn(move || {
            stream.set_nodelay(true)?;
            echo(stream, job.size, handle)
        });
    }
}

pub fn echo(
    mut stream: impl Read + Write,
    size: usize,
    handle: impl Fn(&mut [u8]),
) -> io::Result<()> {
    let mut buffer = vec![0; size];
    while let length @ 1.. = stream.read(&mut buffer)? {
        handle(&mut buffer);
        stream.write_all(&buffer[..length])?;
    }
    Ok(())
}
