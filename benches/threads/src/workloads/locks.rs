//! The rest of `sync`.

use super::basic::{join, start, total};
use crate::rt::sync::{Barrier, Condvar, Mutex, Once, OnceLock, RwLock};
use crate::rt::thread;
use harness::{Job, WRITE_EVERY};
use std::hint::black_box;
use std::sync::Arc;

pub fn rwlock(job: Job, repeats: u64) -> u64 {
    let written = Arc::new(RwLock::new(0));
    let lock = written.clone();
    let read = total(start(job, move || {
        let mut read = 0;
        for number in 1..=repeats {
            if number % WRITE_EVERY == 0 {
                *lock.write().unwrap() += number;
            } else {
                black_box(*lock.read().unwrap());
                read += number;
            }
        }
        read
    }));
    read + *written.read().unwrap()
}

/// Producers and one consumer share a mailbox of one slot.
pub fn condvar(job: Job, repeats: u64) -> u64 {
    let mailbox = Arc::new((Mutex::new(None), Condvar::new(), Condvar::new()));
    let shared = mailbox.clone();
    let producers = start(job, move || {
        let (slot, filled, emptied) = &*shared;
        for number in 1..=repeats {
            *emptied.wait_while(slot.lock().unwrap(), |s| s.is_some()).unwrap() = Some(number);
            filled.notify_one();
        }
    });
    let (slot, filled, emptied) = &*mailbox;
    let mut sum = 0;
    for _ in 0..repeats * job.threads as u64 {
        sum += filled.wait_while(slot.lock().unwrap(), |s| s.is_none()).unwrap().take().unwrap();
        emptied.notify_one();
    }
    join(producers);
    sum
}

/// The one leader of each round counts for all.
pub fn barrier(job: Job, repeats: u64) -> u64 {
    let barrier = Arc::new(Barrier::new(job.threads));
    let led = total(start(job, move || (1..=repeats).filter(|_| barrier.wait().is_leader()).sum()));
    led * job.threads as u64
}

pub fn once_done(_: Job, repeats: u64) -> u64 {
    let (once, mut calls, mut sum) = (Once::new(), 0, 0);
    for number in 1..repeats + 1 {
        black_box(&once).call_once(|| calls += 1);
        sum += number;
    }
    sum * calls
}

/// Each initialiser yields, so that other threads have to wait for it.
pub fn once_race(job: Job, repeats: u64) -> u64 {
    let cells: Arc<[_]> = (0..repeats).map(|_| OnceLock::new()).collect();
    let get = |(cell, number): (&OnceLock<u64>, u64)| {
        *cell.get_or_init(|| {
            thread::yield_now();
            number
        })
    };
    total(start(job, move || cells.iter().zip(1..).map(get).sum()))
}
