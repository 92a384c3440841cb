//! Allocators that make intercepted calls while the runtime allocates too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use intercept_tests::Kind;
use vstd::alloc::PerCarrier;

static LOCK: Mutex<u32> = Mutex::new(0);

/// Holds a lock round each call, and now and then calls its function with the lock held.
struct Locked(fn());

unsafe impl GlobalAlloc for Locked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut calls = LOCK.lock().unwrap();
        *calls += 1;
        if calls.is_multiple_of(64) {
            self.0();
        }
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let _held = LOCK.lock().unwrap();
        unsafe { System.dealloc(block, layout) }
    }
}

/// Passes for an allocator with memory of its own, by putting a header before each block.
struct WithHeader(Locked);

unsafe impl GlobalAlloc for WithHeader {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (whole, offset) = Layout::new::<[u8; 64]>().extend(layout).unwrap();
        unsafe { self.0.alloc(whole).add(offset) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (whole, offset) = Layout::new::<[u8; 64]>().extend(layout).unwrap();
        unsafe { self.0.dealloc(block.sub(offset), whole) }
    }
}

fn linger() {
    (0..20_000).for_each(|_| std::hint::spin_loop());
}

fn back_off() {
    thread::yield_now();
    thread::sleep(Duration::from_micros(1));
}

static CHOICES: [&(dyn GlobalAlloc + Sync); 4] =
    [&System, &Locked(linger), &WithHeader(Locked(back_off)), &PerCarrier(Locked(back_off))];

/// One program can have only one global allocator, so a variable chooses among [`CHOICES`].
struct Chosen;

fn chosen() -> &'static dyn GlobalAlloc {
    static CHOICE: AtomicU8 = AtomicU8::new(0);
    if CHOICE.load(Relaxed) == 0 {
        let digit = unsafe { libc::getenv(c"ALLOCATOR".as_ptr()).cast::<u8>().as_ref() };
        CHOICE.store(*digit.unwrap_or(&b'0'), Relaxed);
    }
    CHOICES[usize::from(CHOICE.load(Relaxed) - b'0')]
}

unsafe impl GlobalAlloc for Chosen {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { chosen().alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { chosen().dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Chosen = Chosen;

/// Threads of both kinds allocate, free one another's blocks, spawn, sleep and use sockets.
fn churn(setting: (&str, &str)) {
    let settings = [
        ("VSTD_THREADS", "virtual"),
        ("VSTD_PARALLELISM", "3"),
        ("VSTD_MAX_CARRIERS", "8"),
        setting,
    ];
    test_support::isolated(&settings, || {
        let kinds = [Kind::Platform; 2].into_iter().chain([Kind::Virtual; 60]);
        let worker = || {
            for round in 0..30 {
                let ((sender, receiver), (mut near, mut far)) =
                    (mpsc::channel(), UnixStream::pair().unwrap());
                Kind::Virtual.spawn(move || {
                    thread::sleep(Duration::from_micros(200));
                    far.write_all(&[round]).unwrap();
                    sender
                        .send(Vec::from_iter((1..50).map(|size| vec![round; 37 * size])))
                        .unwrap();
                });
                near.read_exact(&mut [0]).unwrap();
                assert!(receiver.recv().unwrap().iter().all(|block| block.last() == Some(&round)));
            }
        };
        let workers: Vec<_> = kinds.map(|kind| kind.spawn(worker)).collect();
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

#[test]
fn one_that_takes_a_std_mutex() {
    churn(("ALLOCATOR", "1"));
}

#[test]
fn one_that_backs_off_with_a_lock_held() {
    churn(("ALLOCATOR", "2"));
}

#[test]
fn one_that_is_wrapped_in_per_carrier() {
    churn(("ALLOCATOR", "3"));
}

#[test]
fn preloaded_ones() {
    for library in ["libjemalloc.so.2", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"] {
        if let Ok(library) = std::env::var("LD_PRELOAD") {
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            assert!(maps.contains(&library), "{library} is not installed");
        }
        churn(("LD_PRELOAD", library));
    }
}
