//! A program that fits its resource limits on std fits them here.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{env, process};

use test_support::{eventually, is_emulated, isolated};
use vstd::sync::Barrier;
use vstd::thread::{self, Builder};

use crate::support::{Crowd, on_thread, status_bytes, threads_are_virtual};

const MIB: usize = 1 << 20;
const PARALLELISM: usize = 2;

/// Runs `body` in a process of its own for each of `cases`.
fn for_each_case(cases: &[&str], body: impl Fn(&str)) {
    if is_emulated() {
        return;
    }
    let parallelism = PARALLELISM.to_string();
    for case in cases {
        // Each further arena of malloc's would take 64 MiB of address space.
        let vars = [("CASE", *case), ("VSTD_PARALLELISM", &parallelism), ("MALLOC_ARENA_MAX", "1")];
        isolated(&vars, || body(&env::var("CASE").unwrap()));
    }
}

/// Returns the soft limit that was in force.
fn set_soft_limit(resource: libc::__rlimit_resource_t, value: libc::rlim_t) -> libc::rlim_t {
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the arguments are valid.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut old), 0);
        assert_eq!(libc::setrlimit(resource, &libc::rlimit { rlim_cur: value, ..old }), 0);
    }
    old.rlim_cur
}

/// Runs `body` with room for `threads` of std's with stacks of `size`, and for `heap` bytes.
fn within_memory_limits(threads: usize, size: usize, heap: usize, body: impl Fn()) {
    /// A guard page, and std's signal stack.
    const BESIDE_EACH_STACK: usize = 32 << 10;
    const SLACK: usize = 24 * MIB;
    for_each_case(&["VmData", "VmSize"], |field| {
        println!("with a limit on {field}");
        let resource = if field == "VmData" { libc::RLIMIT_DATA } else { libc::RLIMIT_AS };
        let room = threads * (size + BESIDE_EACH_STACK) + heap + SLACK;
        set_soft_limit(resource, (status_bytes(field) + room) as _);
        body();
    });
}

#[track_caller]
fn allocate(bytes: usize) {
    let mut memory = Vec::<u8>::new();
    let result = memory.try_reserve_exact(bytes);
    assert!(result.is_ok(), "no room for {} MiB", bytes / MIB);
    black_box(memory);
}

fn assert_threads_leave_room_for_the_heap(threads: usize, size: usize) {
    within_memory_limits(threads, size, 400 * MIB, || {
        let _parked = Crowd::of(threads, || Builder::new().stack_size(size));
        allocate(400 * MIB);
    });
}

#[test]
fn many_threads_leave_room_for_the_heap() {
    assert_threads_leave_room_for_the_heap(270, 2 * MIB);
}

#[test]
fn stacks_of_just_over_a_power_of_two_leave_room_for_the_heap() {
    assert_threads_leave_room_for_the_heap(200, 2 * MIB + 4096);
}

#[test]
fn a_few_large_stacks_leave_room_for_the_heap() {
    assert_threads_leave_room_for_the_heap(3, 70 * MIB);
}

#[test]
fn the_heap_can_have_the_stacks_of_threads_that_were_just_joined() {
    const CACHED_BY_GLIBC: usize = 40 * MIB;
    within_memory_limits(200, 2 * MIB, 0, || {
        for _ in 0..2 {
            drop(Crowd::of(200, || Builder::new().stack_size(2 * MIB)));
            allocate(400 * MIB - CACHED_BY_GLIBC);
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_few_threads_lock_little_memory() {
    for_each_case(&["before the first spawn", "after it"], |when| {
        let before = status_bytes("RssAnon");
        if when == "after it" {
            on_thread(|| ());
        }
        // SAFETY: no preconditions.
        let result = unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE) };
        assert_eq!(result, 0, "only root may lock this much");
        let _parked = Crowd::of(4, || Builder::new().stack_size(2 * MIB));
        // std takes a little over 10, with the stack of this thread.
        let taken = (status_bytes("RssAnon") - before) / MIB;
        assert!(taken <= 24, "{taken} MiB when locked {when}");
    });
}

/// Spawns `readers` and their writer, and forbids further OS threads before any of them reads.
/// `meanwhile` is given the limit that was in force.
fn read_a_pipe_at_the_thread_limit(readers: usize, meanwhile: impl FnOnce(libc::rlim_t)) {
    // SAFETY: no preconditions.
    unsafe {
        // The limit does not bind root.
        if libc::geteuid() == 0 {
            assert_eq!(libc::setuid(50_000 + process::id() % 10_000), 0);
        }
    }
    let (reader, mut writer) = io::pipe().unwrap();
    let (gate, reading) = (Barrier::new(readers + 2), AtomicUsize::new(0));
    let await_the_limit = || (gate.wait(), gate.wait());
    thread::scope(|scope| {
        for _ in 0..readers {
            scope.spawn(|| {
                await_the_limit();
                reading.fetch_add(1, SeqCst);
                let mut byte = [0];
                (&reader).read_exact(&mut byte).unwrap();
                assert_eq!(byte, [7]);
            });
        }
        scope.spawn(|| {
            await_the_limit();
            while reading.load(SeqCst) < readers {
                thread::sleep(Duration::from_millis(1));
            }
            writer.write_all(&vec![7; readers]).unwrap();
        });
        gate.wait();
        let old = set_soft_limit(libc::RLIMIT_NPROC, 1);
        let refused = std::thread::Builder::new().spawn(|| ()).is_err();
        // SAFETY: no preconditions. It ends a deadlock, which a scope would wait out.
        unsafe { libc::alarm(30) };
        gate.wait();
        assert!(refused, "the limit does not bind");
        meanwhile(old);
    });
}

#[test]
fn a_few_blocked_threads_need_no_new_os_thread() {
    for_each_case(&["few"], |_| read_a_pipe_at_the_thread_limit(PARALLELISM + 3, |_| ()));
}

#[test]
fn many_blocked_threads_name_the_thread_limit_and_go_on_once_it_is_raised() {
    for_each_case(&["many"], |_| {
        // The parent collects stderr in a file.
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned().unwrap());
        let are_virtual = threads_are_virtual();
        read_a_pipe_at_the_thread_limit(PARALLELISM + 40, |old| {
            eventually("stderr names the limit", || {
                let mut text = [0; 4096];
                let len = stderr.read_at(&mut text, 0).unwrap();
                !are_virtual || String::from_utf8_lossy(&text[..len]).contains("RLIMIT_NPROC")
            });
            set_soft_limit(libc::RLIMIT_NPROC, old);
        });
    });
}
