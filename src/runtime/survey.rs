//! What observers can learn from the runtime, and the list of platform threads. The scheduler's
//! `census` and `tally` have the virtual threads and the carriers.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::Lock;
use super::clock::Stamp;
use super::per_process::{PerProcess, process_id};
use super::record::ThreadRef;
pub(crate) use super::scheduler::start_os_thread;
#[cfg(virtual_threads)]
pub(crate) use super::scheduler::{census, tally};
pub(crate) use super::setup::started;
use super::wait::Wait;

/// A wait in progress.
#[derive(Clone, Copy)]
pub(crate) struct Waiting<W = Wait> {
    pub(crate) wait: W,
    pub(crate) since: Stamp,
}

impl Waiting<&Wait> {
    pub(super) fn copied(&self) -> Waiting {
        Waiting { wait: *self.wait, since: self.since }
    }
}

/// An OS thread that has a record.
pub(crate) struct PlatformThread {
    pub(crate) thread: ThreadRef,
    pub(crate) os_id: Option<u32>,
    process: u32,
    waiting: Mutex<Option<Waiting>>,
}

#[derive(Default)]
struct Registry {
    threads: BTreeMap<u64, Arc<PlatformThread>>,
    spawns: u64,
}

static REGISTRY: PerProcess<Lock<Registry>> = PerProcess::new();

thread_local! {
    /// The caller's entry, which the registry keeps alive.
    static OWN_ENTRY: Cell<*const PlatformThread> = const { Cell::new(std::ptr::null()) };
}

/// The kernel's number for the calling OS thread.
pub(crate) fn os_id() -> Option<u32> {
    #[cfg(linux_kernel)]
    // SAFETY: the call takes no arguments, and cannot fail.
    return Some(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
    #[cfg(not(linux_kernel))]
    None
}

/// Lists the calling OS thread, until it calls [`leave`].
pub(super) fn enter(thread: ThreadRef) {
    let (os_id, process) = (os_id(), process_id());
    let entry = Arc::new(PlatformThread { thread, os_id, process, waiting: Mutex::new(None) });
    OWN_ENTRY.set(Arc::as_ptr(&entry));
    let mut registry = REGISTRY.get().lock();
    registry.spawns += u64::from(entry.thread.spawned_at.is_some());
    registry.threads.insert(entry.thread.id.get(), entry);
}

pub(super) fn leave(thread: &ThreadRef) {
    OWN_ENTRY.set(std::ptr::null());
    let _entry = REGISTRY.get().lock().threads.remove(&thread.id.get());
}

/// Runs `sleep`, and meanwhile shows observers what the calling platform thread waits for.
pub(super) fn while_waiting<R>(waiting: Waiting<&Wait>, sleep: impl FnOnce() -> R) -> R {
    // Taken meanwhile, so that a signal handler that sleeps leaves the entry's lock alone.
    let own = OWN_ENTRY.replace(std::ptr::null());
    // SAFETY: only this thread removes its entry, and it clears the pointer first.
    let Some(entry) = (unsafe { own.as_ref() }) else { return sleep() };
    let show = |waiting| {
        // In a forked child, the observer that holds the lock does not exist.
        let lock = || (entry.process == process_id()).then(|| entry.waiting.lock().ok()).flatten();
        if let Some(mut shown) = entry.waiting.try_lock().ok().or_else(lock) {
            *shown = waiting;
        }
    };
    show(Some(waiting.copied()));
    let result = sleep();
    show(None);
    OWN_ENTRY.set(own);
    result
}

/// Like [`while_waiting`], for a wait that is left to std.
pub(crate) fn while_std_waits<R>(wait: Wait, sleep: impl FnOnce() -> R) -> R {
    while_waiting(Waiting { wait: &wait, since: Stamp::now() }, sleep)
}

impl PlatformThread {
    pub(crate) fn waiting(&self) -> Option<Waiting> {
        *self.waiting.lock().ok()?
    }
}

pub(crate) fn platform_threads() -> Vec<Arc<PlatformThread>> {
    REGISTRY.get().lock().threads.values().cloned().collect()
}

/// How many platform threads are alive, and how many vstd has ever started.
pub(crate) fn platform_counts() -> (usize, u64) {
    let registry = REGISTRY.get().lock();
    (registry.threads.len(), registry.spawns)
}
