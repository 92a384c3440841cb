//! Among threads that compute. `threads` counts those, and `size` is the milliseconds of one turn.

use super::basic::{echo, start};
use crate::rt::net::{TcpListener, TcpStream};
use crate::rt::sync::mpsc;
use crate::rt::thread;
use harness::{Effort, Job, LOOPBACK, probe};
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub fn first_echo(job: Job) {
    serve_under_load(job, |stream| echo(stream, 8, |_| ()));
}

pub fn lone_write(job: Job) {
    serve_under_load(job, |mut stream| {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        let began = probe::now();
        stream.write_all(&byte)?;
        stream.write_all([began, probe::now()].map(u64::to_le_bytes).as_flattened())
    });
}

/// Serves the probe while each of the job's threads computes and sleeps a millisecond, in turn.
/// The longest such round shows whether one of them starved.
fn serve_under_load(job: Job, serve: fn(TcpStream) -> io::Result<()>) {
    static STOP: AtomicBool = AtomicBool::new(false);
    let effort = Effort::lasting(job.size_as_time());
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().map(Result::unwrap) {
            thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream)).unwrap());
        }
    });
    let round = move || {
        let begin = Instant::now();
        effort.spend();
        thread::sleep(Duration::from_millis(1));
        begin.elapsed()
    };
    let (warm, all_warm) = mpsc::channel();
    let load = start(job, move || {
        let mut longest = round();
        warm.send(()).unwrap();
        while !STOP.load(Relaxed) {
            longest = longest.max(round());
        }
        longest
    });
    all_warm.iter().take(job.threads).for_each(drop);
    // The wait for the probe would hold a carrier, and so change what is measured.
    let (done, result) = mpsc::channel();
    std::thread::spawn(move || done.send(probe::run(job.workload, port, job.budget)));
    let line = result.recv().unwrap();
    STOP.store(true, Relaxed);
    let longest = load.into_iter().map(|thread| thread.join().unwrap()).max().unwrap_or_default();
    println!("{line} longest_round={}", longest.as_nanos());
}

/// Each thread computes once, and then counts the process's OS threads.
pub fn compute(job: Job) {
    let (effort, begin) = (Effort::lasting(job.size_as_time()), Instant::now());
    let threads = start(job, move || {
        effort.spend();
        harness::footprint("self").1
    });
    let counts: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
    let most = counts.iter().copied().max().unwrap_or(0);
    let counted = counts.iter().filter(|&&count| count > 0).count();
    harness::report(1, counted as u64, begin.elapsed(), &[("os_threads", most)]);
}
