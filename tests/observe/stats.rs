use std::time::Duration;

use test_support::{eventually, isolated};
use vstd::runtime::{self, stats};
use vstd::sync::{Arc, Barrier};
use vstd::thread;

use crate::*;

#[test]
fn looking_does_not_start_the_runtime() {
    isolated(&[], || {
        assert_eq!((stats().backend, stats().spawns), (None, 0));
        assert!(runtime::dump().carriers.is_empty());
        assert_eq!(runtime::Builder::new().start().unwrap().backend, stats().backend);
    });
}

#[test]
fn threads_are_counted_from_spawn_to_join() {
    isolated(&[], || {
        let gate = Arc::new(Barrier::new(41));
        let theirs = gate.clone();
        let parent = thread::spawn(move || {
            thread::scope(|scope| (0..40).for_each(|_| _ = scope.spawn(|| theirs.wait())));
        });
        if runtime::info().unwrap().backend.is_some() {
            eventually("all are parked", || stats().parked == 41);
            let stats = stats();
            assert_eq!((stats.live, stats.runnable, stats.platform_threads), (41, 0, 1));
            assert!(stats.stack_memory >= 41 * 4096 && stats.carriers >= 1);
        } else {
            eventually("all have started", || stats().platform_threads == 42);
        }
        gate.wait();
        parent.join().unwrap();
        eventually("all have ended", || (stats().live, stats().platform_threads) == (0, 1));
        assert_eq!(stats().spawns, 41);
    });
}

#[test]
fn a_blocked_carrier_counts_as_replaced_and_its_queue_is_stolen() {
    if !has_virtual_threads() {
        return;
    }
    isolated(&[("VSTD_PARALLELISM", "2")], || {
        let (held, file) = locked_file();
        let blocked = thread::spawn(move || block_until_unlocked(&file));
        eventually("it is pinned", || stats().pinned_time >= Duration::from_millis(30));
        assert_eq!((stats().pinned_carriers, stats().mounted), (1, 1));
        assert!(stats().replacements >= 1 && stats().carriers >= 2);
        drop(held);
        blocked.join().unwrap();
        let settled = stats().pinned_time;
        assert!(settled >= Duration::from_millis(30));
        std::thread::sleep(Duration::from_millis(2));
        assert_eq!(stats().pinned_time, settled);
        assert_eq!(stats().pinned_carriers, 0);

        eventually("a thread is stolen", || {
            let busy = || (0..1000).for_each(|_| thread::yield_now());
            let parent = move || thread::scope(|scope| (0..32).for_each(|_| _ = scope.spawn(busy)));
            thread::spawn(parent).join().unwrap();
            stats().steals > 0
        });
    });
}
