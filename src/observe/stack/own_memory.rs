//! This process's memory as a file, in which a bad address is only an error.

use std::fs::File;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::sync::Once;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::{fork, symbol};

const NONE: i32 = -1;

/// A forked child closes these. They would show it its parent's memory, even after `setuid`.
static OPEN: [AtomicI32; 32] = [const { AtomicI32::new(NONE) }; _];

pub(super) struct OwnMemory(File, &'static AtomicI32);

impl OwnMemory {
    pub(super) fn open() -> Option<OwnMemory> {
        static WATCH_FORKS: Once = Once::new();
        WATCH_FORKS.call_once(|| fork::in_each_child(close_all));
        let file = File::open("/proc/self/mem").ok()?;
        let claim =
            |it: &&AtomicI32| it.compare_exchange(NONE, file.as_raw_fd(), Relaxed, Relaxed).is_ok();
        let entry = OPEN.iter().find(claim)?;
        Some(OwnMemory(file, entry))
    }
}

impl Deref for OwnMemory {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for OwnMemory {
    fn drop(&mut self) {
        self.1.store(NONE, Relaxed);
    }
}

extern "C" fn close_all() {
    for descriptor in OPEN.iter().map(|it| it.swap(NONE, Relaxed)).filter(|&it| it != NONE) {
        // SAFETY: its owner is a thread that the child does not have, since no sampler forks.
        unsafe { symbol::syscall()(libc::SYS_close, descriptor) };
    }
}
