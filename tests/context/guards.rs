//! Guards made with `mprotect`, among more threads than there are mappings for.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, ptr};

use test_support::{eventually, in_subprocess, is_emulated, isolated};
use vstd::thread::{self, Builder};

use crate::support::{Crowd, on_thread, threads_are_virtual, use_stack};

const MPROTECT: &[(&str, &str)] = &[("VSTD_STACK_GUARD", "mprotect"), ("VSTD_MAX_CARRIERS", "200")];
const PAGE: usize = 64 << 10;

fn small() -> Builder {
    Builder::new().stack_size(64 << 10)
}

fn most_mappings() -> usize {
    fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap()
}

fn mappings() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

/// The kernel's limit has to be within reach.
fn can_run() -> bool {
    threads_are_virtual() && !is_emulated() && most_mappings() <= 1 << 21
}

/// Makes about `count` mappings, and says whether the kernel allowed them.
fn map(count: usize) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the memory is new, and is never used.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), count * PAGE, libc::PROT_NONE, flags, -1, 0);
        let split =
            |index| libc::mprotect(start.byte_add(index * PAGE), PAGE, libc::PROT_READ) == 0;
        start != libc::MAP_FAILED && (0..count).step_by(2).all(split)
    }
}

/// Starts the runtime in a process with `left` mappings to spare, whatever the machine's limit.
fn start_with_mappings_left(left: usize) -> bool {
    let fits = most_mappings() <= 1 << 21 && !is_emulated();
    assert!(!fits || map(most_mappings().saturating_sub(mappings() + left)));
    can_run()
}

fn share() -> usize {
    most_mappings() / 8
}

/// Whether the kernel refuses to read the byte below the caller's stack.
fn is_guarded() -> bool {
    // SAFETY: the attributes are filled before they are read, and only the kernel reads the stack.
    unsafe {
        let (mut attributes, mut bottom, mut len) = std::mem::zeroed();
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &mut attributes), 0);
        libc::pthread_attr_getstack(&attributes, &mut bottom, &mut len);
        libc::pthread_attr_destroy(&mut attributes);
        libc::access(bottom.byte_sub(1).cast(), libc::F_OK);
        *libc::__errno_location() == libc::EFAULT
    }
}

#[test]
fn every_thread_keeps_its_guard_while_there_is_room() {
    isolated(MPROTECT, || {
        if can_run() && most_mappings() >= 65_530 {
            let before = mappings();
            let crowd = Crowd::of(20_000, small);
            assert!(mappings() >= before + 2 * (crowd.len() - 10));
            drop(crowd);
            assert!(mappings() < before + 20_000, "threads that have ended keep their guards");
        }
    });
}

#[test]
fn no_thread_runs_unguarded_among_more_than_there_is_room_for() {
    const THREADS: usize = 5000;
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    let take_turns = || {
        STARTED.fetch_add(1, SeqCst);
        let mut turns_among_all = 0;
        while turns_among_all < 8 {
            assert!(is_guarded());
            thread::yield_now();
            turns_among_all += usize::from(STARTED.load(SeqCst) == THREADS);
        }
    };
    isolated(&[MPROTECT, &[("VSTD_PARALLELISM", "4")]].concat(), || {
        if start_with_mappings_left(share() + 3000) {
            let threads: Vec<_> =
                (0..THREADS).map(|_| small().spawn(take_turns).unwrap()).collect();
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        }
    });
}

#[test]
fn overflow_is_reported_among_more_threads_than_there_is_room_for() {
    let outcome = in_subprocess(MPROTECT, || {
        let is_crowded = start_with_mappings_left(share() + 3000);
        let deep = small().name("deep".to_owned()).spawn(move || {
            // Enough for the oldest guards to go too.
            let _others = is_crowded.then(|| on_thread(|| Crowd::of(10_000, small)));
            use_stack(usize::MAX);
        });
        deep.unwrap().join().unwrap();
    });
    assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome:?}");
    assert!(outcome.stderr.contains("thread 'deep' ("), "{outcome:?}");
    assert!(outcome.stderr.contains("has overflowed its stack"), "{outcome:?}");
}

#[test]
fn a_program_that_uses_its_share_of_mappings_gets_more() {
    isolated(MPROTECT, || {
        if start_with_mappings_left(share() + 20_000) {
            let _crowd = Crowd::of(15_000, small);
            for _ in 0..2 {
                assert!(map(6000));
                eventually("the program has its share again", || {
                    on_thread(|| ());
                    most_mappings() - mappings() > share() - 500
                });
            }
        }
    });
}

#[test]
fn guards_that_reach_the_kernel_s_limit_back_away_from_it() {
    isolated(MPROTECT, || {
        if start_with_mappings_left(share() + 30_000) {
            assert!(map(20_000));
            let _crowd = Crowd::of(share() / 2 + 6000, small);
            assert!(most_mappings() - mappings() > share() - 500);
        }
    });
}
