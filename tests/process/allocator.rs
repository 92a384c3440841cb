//! Global allocators that call back into vstd. This binary's is the system's until a test says so.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::OnceLock;
use std::time::Duration;
use std::{hint, process};

use test_support::isolated;
use vstd::sync::{Mutex, RwLock, mpsc};
use vstd::thread::{self, Builder};

/// Runs in every allocation and every release.
static HOOK: OnceLock<fn()> = OnceLock::new();

struct Hooked;

#[global_allocator]
static ALLOCATOR: Hooked = Hooked;

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Hooked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HOOK.get().inspect(|hook| hook());
        // SAFETY: see above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HOOK.get().inspect(|hook| hook());
        // SAFETY: see above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Threads of every kind start, sleep, pass memory around and end, joined or not.
fn churn_with(hook: fn(), meanwhile: fn()) {
    for parallelism in ["1", "3"] {
        isolated(&[("VSTD_PARALLELISM", parallelism)], || {
            HOOK.get_or_init(|| hook);
            let work = |builder: fn() -> Builder| {
                let (sender, receiver) = mpsc::channel();
                for n in 0..100 {
                    let sender = sender.clone();
                    let send = move || {
                        thread::sleep(Duration::from_micros(50 * (n % 3)));
                        sender.send(vec![n; 3]).unwrap();
                    };
                    builder().spawn(send).unwrap();
                }
                drop(sender);
                assert_eq!(receiver.iter().flatten().sum::<u64>(), 3 * 4950);
            };
            thread::scope(|scope| {
                scope.spawn(meanwhile);
                scope.spawn(|| work(Builder::new));
                scope.spawn(|| work(|| Builder::new().platform()));
                std::thread::scope(|scope| drop(scope.spawn(|| work(Builder::new))));
            });
        });
    }
}

/// std promises that these never use the global allocator.
#[test]
fn one_that_asks_for_its_thread_and_parks() {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    let hook = || {
        if IS_INSIDE.replace(true) {
            process::abort();
        }
        thread::current().unpark();
        thread::park();
        IS_INSIDE.set(false);
    };
    churn_with(hook, || ());
}

/// std's handle is gone after the first round of a thread's destructors.
#[test]
fn one_that_asks_std_for_its_thread() {
    churn_with(|| drop(std::thread::current()), || ());
}

/// A carrier waits for the lock too, behind virtual threads that only it can run.
#[test]
fn one_that_takes_a_mutex() {
    static LOCK: Mutex<()> = Mutex::new(());
    churn_with(|| linger(LOCK.lock()), || ());
}

static SHARED: RwLock<()> = RwLock::new(());

#[test]
fn one_that_writes_an_rwlock() {
    churn_with(|| linger(SHARED.write()), || ());
}

#[test]
fn one_that_reads_an_rwlock_which_a_thread_writes() {
    let write = || {
        for _ in 0..200 {
            linger(SHARED.write());
            thread::sleep(Duration::from_micros(100));
        }
    };
    churn_with(|| linger(SHARED.read()), write);
}

fn linger<G>(_guard: G) {
    (0..300).for_each(|_| hint::spin_loop());
}
