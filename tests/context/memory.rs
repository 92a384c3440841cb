//! Memory is held only while threads need it.

use test_support::{eventually, is_emulated, isolated};
use vstd::thread::Builder;

use crate::support::{Crowd, memory_used, status_bytes, threads_are_virtual};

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
            let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
            assert!(mappings < 20_000, "{mappings} mappings for {} threads", crowd.len());
        }
    });
}
