//! On one processor a waiter runs only when the others pause, so luck never gets it its turn.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use test_support::isolated;
use vstd::sync::{Barrier, Mutex, RwLock, RwLockWriteGuard, mpsc};
use vstd::thread;

use crate::support::{let_it_block, on_virtual_thread};

fn on_one_processor(body: impl FnOnce() + Send) {
    isolated(&[("VSTD_PARALLELISM", "1")], || on_virtual_thread(body));
}

/// `victim` must get through while another thread repeats `hog` without a break.
fn gets_a_turn(hog: impl Fn() + Sync, victim: impl FnOnce() + Send) {
    on_one_processor(|| {
        let served = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !served.load(Relaxed) {
                    hog();
                }
            });
            let_it_block();
            victim();
            served.store(true, Relaxed);
        });
    });
}

fn hold<G>(_guard: G) {
    thread::sleep(Duration::from_micros(200));
}

#[test]
fn a_mutex_is_handed_to_a_starving_waiter() {
    let mutex = Mutex::new(());
    gets_a_turn(|| hold(mutex.lock()), || drop(mutex.lock()));
}

#[test]
fn a_writer_gets_past_a_busy_writer() {
    let lock = RwLock::new(());
    gets_a_turn(|| hold(lock.write()), || drop(lock.write()));
}

#[test]
fn a_writer_gets_past_a_busy_reader() {
    let lock = RwLock::new(());
    gets_a_turn(|| hold(lock.read()), || drop(lock.write()));
}

#[test]
fn a_reader_gets_past_a_busy_writer() {
    let lock = RwLock::new(());
    gets_a_turn(|| hold(lock.write()), || drop(lock.read()));
}

#[test]
fn every_sender_gets_into_a_busy_channel() {
    on_one_processor(|| {
        for bound in [0, 1, 16] {
            let (sender, receiver) = mpsc::sync_channel(bound);
            for index in 0..8 {
                let sender = sender.clone();
                thread::spawn(move || while sender.send(index).is_ok() {});
            }
            let mut heard = [false; 8];
            while heard.contains(&false) {
                heard[receiver.recv().unwrap()] = true;
            }
        }
    });
}

#[test]
fn a_downgrade_admits_waiting_readers_together() {
    on_one_processor(|| {
        let (lock, all_reading) = (RwLock::new(()), Barrier::new(4));
        let write = lock.write().unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let _read = lock.read();
                    all_reading.wait();
                });
            }
            let_it_block();
            let _read = RwLockWriteGuard::downgrade(write);
            all_reading.wait();
        });
    });
}
