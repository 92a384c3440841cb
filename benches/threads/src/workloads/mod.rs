//! A program written for std. Each binary says what `crate::rt` is.

pub mod basic;
mod channels;
mod crowds;
mod locks;
mod resources;
mod sockets;
mod spawning;
mod stalls;
mod switching;

use crate::rt::thread;
use harness::Job;

/// Runs a job in a spawned thread, or on `main` if its name says so.
pub fn launch(job: Job, run: fn(Job)) {
    match job.workload.strip_prefix("main-") {
        Some(workload) => run(Job { workload, ..job }),
        None => thread::spawn(move || run(job)).join().unwrap(),
    }
}

pub fn run(job: Job) {
    match job.workload {
        "ping-pong" => job.measure(channels::ping_pong),
        "timed-recv" => job.measure(channels::timed_recv),
        "bounded" => job.measure(channels::bounded),
        "send" => job.measure(channels::send),
        "park" => job.measure(channels::park),
        "rwlock" => job.measure(locks::rwlock),
        "condvar" => job.measure(locks::condvar),
        "barrier" => job.measure(locks::barrier),
        "once-done" => job.measure(locks::once_done),
        "once-race" => job.measure(locks::once_race),
        "tree" => job.measure(spawning::tree),
        "scope" => job.measure(spawning::scope),
        "thread-local" => job.measure(spawning::thread_local),
        "timed-read" => job.measure(sockets::timed_read),
        "unix" => job.measure(sockets::unix),
        "udp" => job.measure(sockets::udp),
        "bulk" => job.measure(sockets::bulk),
        "live-yield" => switching::live_yield(job),
        "spinners" => stalls::spinners(job),
        "foreign" => job.measure(stalls::foreign),
        "foreign-channel" => job.measure(stalls::foreign_with_channel),
        "foreign-socket" => job.measure(stalls::foreign_with_socket),
        "first-echo" => crowds::first_echo(job),
        "lone-write" => crowds::lone_write(job),
        "compute" => crowds::compute(job),
        "deep-then-idle" => resources::deep_then_idle(job),
        "deep-then-parked" => resources::deep_then_parked(job),
        "short-pins" => resources::short_pins(job),
        "ticker" => resources::ticker(job),
        _ => basic::run(job),
    }
}
