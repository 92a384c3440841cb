//! Memory is held only while threads need it.

use std::sync::{Barrier, mpsc};

use test_support::{eventually, is_emulated, isolated};
use vstd::thread::Builder;

use crate::support::{
    Crowd, memory_used, on_thread, page_size, status_bytes, threads_are_virtual, use_stack,
};

#[test]
fn each_wave_gives_back_its_memory_and_page_tables() {
    const THREADS: usize = 30_000;
    let waves = || {
        if !threads_are_virtual() || is_emulated() {
            return;
        }
        let (memory, tables) = (memory_used(), status_bytes("VmPTE"));
        for _wave in 0..2 {
            let crowd = Crowd::of(THREADS, Builder::new);
            assert!(memory_used() > memory + THREADS * 8192);
            drop(crowd);
            eventually("all but 2% is returned", || {
                memory_used() < memory + THREADS * 256
                    && status_bytes("VmPTE") < tables + THREADS * 80
            });
        }
    };
    isolated(&[("VSTD_MAX_CARRIERS", "200")], waves);
}

#[test]
fn two_hundred_thousand_threads_run_without_guard_markers() {
    isolated(&[("VSTD_STACK_GUARD", "mprotect"), ("VSTD_MAX_CARRIERS", "200")], || {
        if threads_are_virtual() && !is_emulated() {
            let crowd = Crowd::of(200_000, || Builder::new().stack_size(64 << 10));
            assert!(test_support::os_threads() < 100, "waiting for guards grew the carriers");
            let read = |path| std::fs::read_to_string(path).unwrap();
            let most: usize = read("/proc/sys/vm/max_map_count").trim().parse().unwrap();
            let mappings = read("/proc/self/maps").lines().count();
            assert!(mappings < most / 10 * 9, "{mappings} mappings for {} threads", crowd.len());
        }
    });
}

#[test]
fn a_parked_thread_does_not_inherit_a_deep_stack() {
    isolated(&[("VSTD_PARALLELISM", "1")], || {
        if !threads_are_virtual() || is_emulated() {
            return;
        }
        // Shallow threads first, so that the runtime has to notice the change.
        (0..2000).for_each(|_| on_thread(|| ()));
        let (before, mut crowd) = (memory_used(), Crowd::default());
        for _ in 0..600 {
            on_thread(|| use_stack(1 << 20));
            crowd.add(Builder::new()).unwrap();
        }
        crowd.wait_until_started();
        let each = (memory_used() - before) / crowd.len();
        assert!(each < 200_000, "{each} bytes each");
    });
}

#[test]
fn a_pinned_carrier_keeps_no_spare_stacks() {
    const PINNED: usize = 50;
    isolated(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "200")], || {
        if !threads_are_virtual() || is_emulated() {
            return;
        }
        // A program of this size builds its stacks in whole batches.
        let _crowd = Crowd::of(500, Builder::new);
        let (before, barrier) = (status_bytes("VmPTE"), Barrier::new(PINNED + 1));
        let (sender, started) = mpsc::channel();
        let during = vstd::thread::scope(|scope| {
            for _ in 0..PINNED {
                scope.spawn(|| (sender.send(()), barrier.wait()));
                started.recv().unwrap();
            }
            let during = status_bytes("VmPTE");
            barrier.wait();
            during
        });
        let each = during.saturating_sub(before) / PINNED;
        assert!(each < 7 * page_size(), "{each} bytes of page tables each");
    });
}

#[test]
fn the_million_example_takes_a_count_and_rejects_nonsense() {
    if is_emulated() {
        return;
    }
    let million = |count| test_support::run(test_support::example("million").arg(count));
    let outcome = million("100");
    outcome.assert_success();
    assert!(outcome.stdout.contains(" 100 parked") && outcome.stdout.contains("woken and joined"));
    for count in ["0", "many", "-1"] {
        let outcome = million(count);
        assert!(!outcome.status.success() && outcome.stderr.starts_with("usage:"), "{outcome:?}");
    }
}
