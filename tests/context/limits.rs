//! Running out of address space or mappings fails a spawn, and nothing else.

use std::hint::black_box;
use std::time::Duration;
use std::{fs, ptr};

use test_support::{is_emulated, isolated};
use vstd::thread::Builder;

use crate::support::{Crowd, on_thread, status_bytes, threads_are_virtual};

const MOST_THREADS: usize = 5000;

fn spawn_until_refused() -> Crowd {
    let mut crowd = Crowd::with_capacity(MOST_THREADS);
    while crowd.add(Builder::new()).is_ok() {
        assert!(crowd.len() < MOST_THREADS, "no spawn was refused");
    }
    crowd.wait_until_started();
    crowd
}

fn with_each_guard(body: fn()) {
    for guard in ["auto", "mprotect"] {
        // With one arena, malloc needs no new mapping for each carrier.
        isolated(&[("VSTD_STACK_GUARD", guard), ("MALLOC_ARENA_MAX", "1")], || {
            if threads_are_virtual() && !is_emulated() {
                body();
            }
        });
    }
}

#[test]
fn spawn_fails_without_address_space_and_recovers() {
    with_each_guard(|| {
        let limit = (status_bytes("VmSize") + (1 << 30)) as libc::rlim_t;
        let limit = libc::rlimit { rlim_cur: limit, rlim_max: limit };
        // SAFETY: the argument is valid.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
        // There is room for about 500, counting the stacks that carriers keep in reserve.
        assert!(spawn_until_refused().len() > 300);
        test_support::eventually("there is room again", || Builder::new().spawn(|| ()).is_ok());
        assert!(on_thread(|| spawn_until_refused().len()) > 300);
    });
}

#[test]
fn spawn_fails_without_mappings_and_recovers() {
    with_each_guard(|| {
        let most: usize =
            fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
        if most > 2_000_000 {
            return;
        }
        let parked = Crowd::of(130, Builder::new);
        // The heap cannot grow either, so it gets its room first.
        // SAFETY: no preconditions.
        unsafe { libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX) };
        drop(black_box(vec![vec![1u8; 50_000]; 200]));
        let mut pages = Vec::with_capacity(most + 1);
        let mut use_up_mappings = || loop {
            // Neighbours differ, so that the kernel cannot merge them.
            let access = [libc::PROT_NONE, libc::PROT_READ][pages.len() % 2];
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: the kernel picks the address.
            match unsafe { libc::mmap(ptr::null_mut(), 1, access, flags, -1, 0) } {
                libc::MAP_FAILED => break,
                page => pages.push(page),
            }
        };
        // The runtime may free a mapping at any moment, so each try is for a size not yet mapped.
        assert!((23..33).any(|bits| {
            use_up_mappings();
            Builder::new().stack_size(1 << bits).spawn(|| ()).is_err()
        }));
        // Stacks that were mapped already can still be run, and guarded.
        let mut late = Crowd::with_capacity(16);
        while late.len() < 16 && late.add(Builder::new()).is_ok() {}
        drop((parked, late));
        // A carrier that is held up cannot be replaced now, and that is not fatal either.
        on_thread(|| std::thread::sleep(Duration::from_millis(20)));
        // SAFETY: the pages are unused.
        pages.into_iter().for_each(|page| assert_eq!(unsafe { libc::munmap(page, 1) }, 0));
        Crowd::of(MOST_THREADS, Builder::new);
    });
}
