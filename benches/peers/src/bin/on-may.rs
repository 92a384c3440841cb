//! may: the blocking program where may has the same API, and its own channels elsewhere.

#[path = "../../../threads/src/workloads/basic.rs"]
mod basic;

mod rt {
    pub use may::{net, sync};

    pub mod thread {
        pub use may::coroutine::{JoinHandle, sleep, yield_now};
        use std::io;
        use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

        /// Whether a coroutine starts at once on its spawner's worker. That saves a system call
        /// for each, but leaves the other workers without work.
        pub static STARTS_IN_PLACE: AtomicBool = AtomicBool::new(false);

        pub fn spawn<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
            if !STARTS_IN_PLACE.load(Relaxed) {
                return may::go!(f);
            }
            // SAFETY: as for `go!`: the workloads use no thread-locals and little stack.
            unsafe { may::coroutine::Builder::new().spawn_local(f) }.unwrap()
        }

        pub struct Builder(may::coroutine::Builder);

        impl Builder {
            pub fn new() -> Builder {
                Builder(may::coroutine::Builder::new())
            }

            pub fn stack_size(self, bytes: usize) -> Builder {
                Builder(self.0.stack_size(bytes / size_of::<usize>()))
            }

            pub fn spawn<T: Send + 'static>(
                self,
                f: impl FnOnce() -> T + Send + 'static,
            ) -> io::Result<JoinHandle<T>> {
                may::go!(self.0, f)
            }
        }
    }
}

use harness::Job;
use may::sync::{Semphore, mpsc, spsc};
use rt::thread;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

fn main() {
    let job = Job::from_args();
    may::config().set_workers(job.cores);
    if job.workload == "sleepers-again" {
        may::config().set_pool_capacity(job.threads);
    }
    let in_place = matches!(job.workload, "spawn" | "sleepers" | "sleepers-again" | "unbounded");
    thread::STARTS_IN_PLACE.store(in_place, Relaxed);
    let run = move || match job.workload {
        "ping-pong" => job.measure(ping_pong),
        "bounded" => job.measure(bounded),
        _ => basic::run(job),
    };
    may::go!(run).join().unwrap();
}

fn ping_pong(_: Job, repeats: u64) -> u64 {
    let (ping, pings) = spsc::channel();
    let (pong, pongs) = spsc::channel();
    let partner = thread::spawn(move || {
        (0..repeats).for_each(|_| pong.send(pings.recv().unwrap()).unwrap());
    });
    let mut sum = 0;
    for number in 1..=repeats {
        ping.send(number).unwrap();
        sum += pongs.recv().unwrap();
    }
    partner.join().unwrap();
    sum
}

/// may has no bounded channel, so a semaphore counts the free slots.
fn bounded(job: Job, repeats: u64) -> u64 {
    let (sender, receiver) = mpsc::channel();
    let slots = Arc::new(Semphore::new(job.size));
    let shared = slots.clone();
    let producers = basic::start(job, move || {
        for number in 1..=repeats {
            shared.wait();
            sender.send(number).unwrap();
        }
    });
    let sum = receiver.iter().inspect(|_| slots.post()).sum();
    basic::join(producers);
    sum
}
