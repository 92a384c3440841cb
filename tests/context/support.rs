//! Shared with `tests/process`.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::hint::black_box;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::{fs, io, ptr};

use vstd::thread::{self, Builder, JoinHandle};

/// Runs `body` on a new vstd thread.
pub fn on_thread<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(body).join()).unwrap_or_else(|e| std::panic::resume_unwind(e))
}

/// False where vstd has fallen back to OS threads.
pub fn threads_are_virtual() -> bool {
    on_thread(thread::is_virtual)
}

pub fn os_thread_id() -> i64 {
    test_support::os_thread_id().into()
}

/// Returns on another OS thread, by having ours held up in a foreign call.
pub fn change_carrier() {
    let before = os_thread_id();
    while thread::is_virtual() && os_thread_id() == before {
        let (release, released) = mpsc::channel::<()>();
        let started = Arc::new(AtomicBool::new(false));
        let seen = Arc::clone(&started);
        thread::spawn(move || {
            seen.store(true, SeqCst);
            let _ = released.recv();
        });
        while !started.load(SeqCst) {
            thread::yield_now();
        }
        drop(release);
    }
}

pub fn page_size() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// A figure from `/proc/self/status`, in bytes.
pub fn status_bytes(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<usize>().unwrap() * 1024
}

/// Resident memory and page tables.
pub fn memory_used() -> usize {
    status_bytes("RssAnon") + status_bytes("VmPTE")
}

/// Threads that stay parked until the crowd is dropped.
#[derive(Default)]
pub struct Crowd {
    threads: Vec<JoinHandle<()>>,
    shared: Arc<(AtomicUsize, AtomicBool)>,
}

impl Crowd {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { threads: Vec::with_capacity(capacity), shared: Arc::default() }
    }

    pub fn of(count: usize, builder: impl Fn() -> Builder) -> Self {
        let mut crowd = Self::with_capacity(count);
        (0..count).for_each(|_| crowd.add(builder()).unwrap());
        crowd.wait_until_started();
        crowd
    }

    pub fn add(&mut self, builder: Builder) -> io::Result<()> {
        let shared = Arc::clone(&self.shared);
        self.threads.push(builder.spawn(move || {
            shared.0.fetch_add(1, SeqCst);
            while !shared.1.load(SeqCst) {
                thread::park();
            }
        })?);
        Ok(())
    }

    pub fn wait_until_started(&self) {
        test_support::eventually("all have started", || self.shared.0.load(SeqCst) == self.len());
    }

    pub fn len(&self) -> usize {
        self.threads.len()
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.shared.1.store(true, SeqCst);
        self.threads.iter().for_each(|handle| handle.thread().unpark());
        self.threads.drain(..).for_each(|handle| handle.join().unwrap());
    }
}

/// Recurses until `bytes` of stack are in use.
pub fn use_stack(bytes: usize) {
    fn descend(floor: usize) {
        let frame = black_box([0u8; 512]);
        if frame.as_ptr().addr() > floor {
            descend(floor);
        }
        black_box(&frame);
    }
    descend(ptr::from_ref(black_box(&bytes)).addr().saturating_sub(bytes));
}
