//! Many threads in one kind of wait, which all end at once.

use crate::workloads::basic::total;
use harness::Job;
use std::fs::{self, File};
use std::process::{self, Command};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Instant;
use std::{env, io, thread};

/// Gives each wait a thread, and leaves them for the budget. Then measures from `release` until the
/// last has ended. A wait returns 1 if it went right.
fn measure(
    job: Job,
    waits: impl Iterator<Item = impl FnOnce() -> u64 + Send + 'static>,
    release: impl FnOnce(),
) {
    let (started, all_started) = mpsc::channel();
    let threads = waits.map(|wait| {
        let started = started.clone();
        thread::spawn(move || {
            started.send(()).unwrap();
            wait()
        })
    });
    let threads = threads.collect();
    all_started.iter().take(job.threads).for_each(drop);
    thread::sleep(job.budget);
    let ((_, os_threads), begin) = (harness::footprint("self"), Instant::now());
    release();
    harness::report(1, total(threads), begin.elapsed(), &[("os_threads", os_threads)]);
}

/// Each thread waits for a `cat` of its own, and all of those read one pipe.
pub fn child(job: Job) {
    let (reader, writer) = io::pipe().unwrap();
    let wait = |_| {
        let child = Command::new("cat").stdin(reader.try_clone().unwrap()).spawn();
        move || child.unwrap().wait().unwrap().success().into()
    };
    measure(job, (0..job.threads).map(wait), || drop(writer));
}

/// The holders of the lock, of whom the thread that measures is the first.
static HOLDERS: AtomicU64 = AtomicU64::new(1);

fn hold_alone() -> u64 {
    let others = HOLDERS.fetch_add(1, Relaxed);
    HOLDERS.fetch_sub(1, Relaxed);
    (others == 0).into()
}

/// Each thread has opened the same file.
pub fn file_lock(job: Job) {
    let path = env::temp_dir().join(format!("vstd-bench-lock-{}", process::id()));
    let first = File::create_new(&path).unwrap();
    let files: io::Result<Vec<_>> = (0..job.threads).map(|_| File::open(&path)).collect();
    fs::remove_file(path).unwrap();
    first.lock().unwrap();
    let wait = |file: File| move || file.lock().map(|()| hold_alone()).unwrap();
    measure(job, files.unwrap().into_iter().map(wait), || {
        HOLDERS.fetch_sub(1, Relaxed);
        drop(first);
    });
}

pub fn pthread_mutex(job: Job) {
    static mut MUTEX: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
    // SAFETY: the mutex is initialised, never moves, and is reached only by these two calls.
    let lock = || assert_eq!(unsafe { libc::pthread_mutex_lock(&raw mut MUTEX) }, 0);
    // SAFETY: as above, and each caller holds it.
    let unlock = || assert_eq!(unsafe { libc::pthread_mutex_unlock(&raw mut MUTEX) }, 0);
    let wait = move || {
        lock();
        let alone = hold_alone();
        unlock();
        alone
    };
    lock();
    measure(job, (0..job.threads).map(|_| wait), || {
        HOLDERS.fetch_sub(1, Relaxed);
        unlock();
    });
}
