//! Spawning, sleeping, parking and panicking.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use test_support::{eventually, in_subprocess, os_threads};
use vstd::{runtime, thread};

use crate::{Flag, join_all, on_virtual_threads, spawn_many};

#[test]
fn ten_thousand_threads_sleep_at_once_and_none_wakes_early() {
    on_virtual_threads("2", || {
        let nap = Duration::from_millis(100);
        let sleepers = spawn_many(10_000, move || {
            let start = Instant::now();
            thread::sleep(nap);
            (start.elapsed(), thread::current().id())
        });
        let (slept, ids): (Vec<_>, HashSet<_>) = join_all(sleepers).into_iter().unzip();
        assert!(slept.iter().all(|&slept| slept >= nap));
        assert_eq!(ids.len(), 10_000);
        assert!(os_threads() < 16, "{} OS threads", os_threads());
    });
}

#[test]
fn a_short_timeout_is_kept_after_a_long_one_was_abandoned() {
    on_virtual_threads("1", || {
        let me = thread::current();
        thread::spawn(move || me.unpark());
        thread::park_timeout(Duration::from_secs(3600));
        thread::sleep(Duration::from_millis(1));
    });
}

#[test]
fn an_abandoned_short_timeout_does_not_end_a_longer_sleep() {
    on_virtual_threads("1", || {
        let me = thread::current();
        thread::spawn(move || me.unpark());
        thread::park_timeout(Duration::from_millis(20));
        let start = Instant::now();
        thread::sleep(Duration::from_millis(60));
        assert!(start.elapsed() >= Duration::from_millis(60));
    });
}

#[test]
fn a_spawn_tree_keeps_few_threads_started_at_once() {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    static PEAK: AtomicUsize = AtomicUsize::new(0);
    fn leaves(depth: u32) -> usize {
        PEAK.fetch_max(STARTED.fetch_add(1, SeqCst) + 1, SeqCst);
        let count = match depth {
            0 => 1,
            _ => join_all(spawn_many(10, move || leaves(depth - 1))).into_iter().sum(),
        };
        STARTED.fetch_sub(1, SeqCst);
        count
    }
    on_virtual_threads("1", || {
        assert_eq!(leaves(5), 100_000);
        // Breadth first, all 11,111 inner threads would wait at once.
        assert!(PEAK.load(SeqCst) < 5_000, "{PEAK:?} at once");
    });
}

#[test]
fn idle_carriers_steal_and_started_threads_move() {
    on_virtual_threads("4", || {
        let moved = Flag::default();
        let movers = spawn_many(16, move || {
            let first = runtime::current_carrier().unwrap();
            while !moved.is_raised() {
                thread::sleep(Duration::from_micros(50));
                if runtime::current_carrier() != Some(first) {
                    moved.raise();
                }
            }
        });
        join_all(movers);
    });
}

#[test]
fn blocked_threads_need_no_os_threads() {
    const FOR_EVER: Duration = Duration::MAX;
    let calls: [fn(); 5] = [
        || thread::sleep(FOR_EVER),
        thread::park,
        || thread::park_timeout(FOR_EVER),
        || thread::spawn(thread::park).join().unwrap(),
        || thread::scope(|scope| drop(scope.spawn(thread::park))),
    ];
    if !crate::has_virtual_threads() {
        return;
    }
    test_support::isolated(&[("VSTD_PARALLELISM", "2")], || {
        for call in calls {
            let arrived = Arc::new(AtomicUsize::new(0));
            let theirs = arrived.clone();
            let blocked = spawn_many(2_000, move || {
                theirs.fetch_add(1, SeqCst);
                call();
            });
            eventually("all have arrived", || arrived.load(SeqCst) == 2_000);
            assert!(blocked.iter().all(|thread| !thread.is_finished()));
            assert!(os_threads() < 16, "{} OS threads", os_threads());
        }
    });
}

#[test]
fn a_platform_thread_has_the_same_handle_and_is_not_virtual() {
    on_virtual_threads("1", || {
        let builder = thread::Builder::new().platform().name("native".into());
        let handle: thread::JoinHandle<_> = builder
            .spawn(|| {
                thread::park();
                (thread::is_virtual(), std::thread::current().name().map(String::from))
            })
            .unwrap();
        assert!(!handle.thread().is_virtual());
        handle.thread().unpark();
        assert_eq!(handle.join().unwrap(), (false, Some("native".into())));
    });
}

#[test]
fn a_panic_names_its_thread_under_every_kind_of_hook() {
    let panic_in = |name: &str| {
        let builder = thread::Builder::new().name(name.into());
        builder.spawn(|| panic!("out of luck")).unwrap().join().unwrap_err();
    };
    let outcome = in_subprocess(&[("RUST_BACKTRACE", "1")], || {
        panic_in("default");
        let earlier = vstd::panic::take_hook();
        panic_in("taken");
        vstd::panic::set_hook(Box::new(move |info| {
            eprintln!("hook saw {:?}", thread::current().name());
            earlier(info);
        }));
        panic_in("wrapped");
    });
    outcome.assert_success();
    let stderr = outcome.stderr;
    for name in ["default", "taken", "wrapped"] {
        assert_eq!(stderr.matches(&format!("\nthread '{name}' (")).count(), 1, "{stderr}");
    }
    assert!(stderr.contains("hook saw Some(\"wrapped\")"), "{stderr}");
    assert!(stderr.contains(":\nout of luck\nstack backtrace:\n   0: "), "{stderr}");
    assert!(!stderr.contains("thread_main"), "{stderr}");
}

#[test]
fn a_panic_is_reported_while_another_thread_has_locked_stderr() {
    let outcome = test_support::in_subprocess(&[], || {
        let _locked = std::io::stderr().lock();
        let named = thread::Builder::new().name("worker".into());
        named.spawn(|| panic!("on purpose")).unwrap().join().unwrap_err();
    });
    outcome.assert_success();
    assert!(outcome.stderr.contains("thread 'worker'"), "{}", outcome.stderr);
}
