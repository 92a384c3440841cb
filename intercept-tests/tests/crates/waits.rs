//! Two thousand threads wait in each crate, on no more OS threads than a hundred do.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;
use test_support::{Crowd, crowds_need_no_os_threads};

use crate::with_virtual_threads;

fn crowd_of(crowd: &Crowd, wait: impl Fn() + Sync, release: impl FnOnce()) {
    thread::scope(|scope| {
        (0..crowd.size).for_each(|_| _ = scope.spawn(|| (crowd.arrive(), wait())));
        crowd.measure();
        release();
    });
}

fn crowds(scenario: impl Fn(&Crowd)) {
    with_virtual_threads(&[], || crowds_need_no_os_threads(scenario));
}

#[test]
fn crossbeam_channel() {
    crowds(|crowd| {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        let release = || (0..crowd.size).for_each(|_| sender.send(7).unwrap());
        crowd_of(crowd, || assert_eq!(receiver.recv(), Ok(7)), release);
    });
}

#[test]
fn flume() {
    crowds(|crowd| {
        let (sender, receiver) = flume::bounded(0);
        let release = || (0..crowd.size).for_each(|_| sender.send(7).unwrap());
        crowd_of(crowd, || assert_eq!(receiver.recv(), Ok(7)), release);
    });
}

#[test]
fn parking_lot() {
    crowds(|crowd| {
        let count = parking_lot::Mutex::new(0);
        let held = count.lock();
        crowd_of(crowd, || *count.lock() += 1, || drop(held));
        assert_eq!(count.into_inner(), crowd.size);
    });
}

#[test]
fn dashmap() {
    crowds(|crowd| {
        let counts: dashmap::DashMap<_, _> = [("key", 0)].into_iter().collect();
        let held = counts.get_mut("key");
        crowd_of(crowd, || *counts.get_mut("key").unwrap() += 1, || drop(held));
        assert_eq!(*counts.get("key").unwrap(), crowd.size);
    });
}

#[test]
fn threadpool() {
    crowds(|crowd| {
        let (pool, gate) = (threadpool::ThreadPool::new(crowd.size), Arc::new(OnceLock::new()));
        for gate in vec![gate.clone(); crowd.size] {
            pool.execute(move || assert!(*gate.wait() && vstd::thread::is_virtual()));
            crowd.arrive();
        }
        test_support::eventually("all are at work", || pool.active_count() == crowd.size);
        crowd.measure();
        gate.set(true).unwrap();
        pool.join();
        assert_eq!(pool.panic_count(), 0);
    });
}

#[test]
fn rayon() {
    crowds(|crowd| {
        let gate = OnceLock::new();
        let sum = || (1..=100_u32).into_par_iter().map(|it| it * gate.wait()).sum::<u32>();
        crowd_of(crowd, || assert_eq!(sum(), 10_100), || gate.set(2).unwrap());
    });
}

#[test]
fn tokios_own_threads() {
    crowds(|crowd| {
        let tokio = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
        let (open, gate) = tokio::sync::watch::channel(false);
        let wait = || {
            let mut gate = gate.clone();
            let task = tokio.spawn(async move {
                gate.wait_for(|&it| it).await.unwrap();
                tokio::time::sleep(Duration::from_millis(1)).await;
                tokio::task::spawn_blocking(vstd::thread::is_virtual).await.unwrap()
            });
            assert!(tokio.block_on(task).unwrap());
        };
        crowd_of(crowd, wait, || open.send(true).unwrap());
    });
}

#[test]
fn sqlites_own_mutex() {
    struct Shared(rusqlite::Connection);
    // SAFETY: it is opened with SQLite's full locking, and only SQLite's own calls are made on it.
    unsafe impl Sync for Shared {}
    crowds(|crowd| unsafe {
        use rusqlite::{OpenFlags, ffi};
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_FULL_MUTEX;
        let shared = &Shared(rusqlite::Connection::open_in_memory_with_flags(flags).unwrap());
        let handle = |shared: &Shared| shared.0.handle();
        shared.0.execute_batch("CREATE TABLE visits (at)").unwrap();
        ffi::sqlite3_mutex_enter(ffi::sqlite3_db_mutex(handle(shared)));
        let (insert, none) = (c"INSERT INTO visits VALUES (1)", std::ptr::null_mut);
        let wait = || {
            assert_eq!(
                ffi::sqlite3_exec(
                    handle(shared),
                    insert.as_ptr(),
                    None,
                    none(),
                    std::ptr::null_mut()
                ),
                0
            )
        };
        crowd_of(crowd, wait, || ffi::sqlite3_mutex_leave(ffi::sqlite3_db_mutex(handle(shared))));
        assert_eq!(shared.0.total_changes(), crowd.size as u64);
    });
}

#[test]
fn under_a_preloaded_allocator() {
    for library in ["libjemalloc.so.2", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"] {
        with_virtual_threads(
            &[("LD_PRELOAD", library), ("MALLOC_CONF", "background_thread:true")],
            || {
                let (maps, library) =
                    (std::fs::read_to_string("/proc/self/maps"), std::env::var("LD_PRELOAD"));
                assert!(
                    maps.unwrap().contains(&library.unwrap()),
                    "the allocator is not installed"
                );
                crowds_need_no_os_threads(|crowd| {
                    let gate = OnceLock::new();
                    let wait =
                        || assert_eq!(vec![vec![1_u8; 100]; *gate.wait()].concat().len(), 5000);
                    crowd_of(crowd, wait, || gate.set(50).unwrap());
                });
            },
        );
    }
}
