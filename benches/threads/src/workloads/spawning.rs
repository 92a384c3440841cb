//! Other ways to start and end threads.

use super::basic::{join, start};
use crate::rt::thread;
use harness::{FAN_OUT, Job};
use std::array;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// `threads` is the number of leaves, a power of ten.
pub fn tree(job: Job, repeats: u64) -> u64 {
    fn branch(leaves: usize, number: u64) -> u64 {
        if leaves <= 1 {
            return number;
        }
        let children: [_; FAN_OUT] =
            array::from_fn(|_| thread::spawn(move || branch(leaves / FAN_OUT, number)));
        children.into_iter().map(|child| child.join().unwrap()).sum()
    }
    (1..=repeats).map(|number| branch(job.threads, number)).sum()
}

pub fn scope(job: Job, repeats: u64) -> u64 {
    let mut sums = vec![0; job.threads];
    for number in 1..=repeats {
        thread::scope(|scope| {
            for sum in &mut sums {
                scope.spawn(move || *sum += number);
            }
        });
    }
    sums.iter().sum()
}

/// Each thread's number reaches the sum through the destructor of a thread-local.
pub fn thread_local(job: Job, repeats: u64) -> u64 {
    struct Deposit(Cell<u64>);
    impl Drop for Deposit {
        fn drop(&mut self) {
            SUM.fetch_add(self.0.get(), Relaxed);
        }
    }
    static SUM: AtomicU64 = AtomicU64::new(0);
    thread_local!(static DEPOSIT: Deposit = const { Deposit(Cell::new(0)) });

    for number in 1..=repeats {
        join(start(job, move || DEPOSIT.with(|deposit| deposit.0.set(number))));
    }
    SUM.swap(0, Relaxed)
}
