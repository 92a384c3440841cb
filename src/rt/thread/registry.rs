//! Lists the platform threads that have a record, and what each waits for.

use std::cell::Cell;
use std::iter;
use std::sync::Mutex;

use super::record::ThreadRef;
use super::shown::{Glimpse, Shown};
use super::unlisted;
pub(crate) use crate::rt::task::current::os_id;
use crate::rt::task::lock::Lock;
use crate::rt::time::clock::Stamp;
use crate::rt::wake::terms::{Wait, Waiting};
use crate::sys::fork::owner_of_memory;
use crate::sys::per_process::PerProcess;
use crate::sys::system_box::SystemBox;

/// An OS thread that has a record, as it was at one moment.
pub(crate) struct PlatformThread {
    pub(crate) thread: ThreadRef,
    pub(crate) os_id: Option<u32>,
    #[cfg_attr(not(virtual_threads), expect(dead_code))]
    pub(crate) waiting: Option<Waiting>,
}

/// Where a platform thread shows what it waits for.
struct Sign {
    process: u32,
    waiting: Mutex<Option<Shown>>,
}

struct Entry {
    thread: ThreadRef,
    os_id: Option<u32>,
    sign: SystemBox<Sign>,
    next: Chain,
}

type Chain = Option<SystemBox<Entry>>;

/// A hash table by thread id. std's collections would use the global allocator.
#[derive(Default)]
struct Registry {
    chains: [[Chain; 32]; 32],
    threads: usize,
    bound: usize,
    spawns: u64,
}

impl Registry {
    fn chain_of(&mut self, id: u64) -> &mut Chain {
        let chains = self.chains.as_flattened_mut();
        &mut chains[id as usize % chains.len()]
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        let follow = |first| iter::successors(first, |entry: &&Entry| entry.next.as_deref());
        self.chains.as_flattened().iter().map(Option::as_deref).flat_map(follow)
    }
}

static REGISTRY: PerProcess<Lock<Registry>> = PerProcess::new();

thread_local! {
    /// The caller's sign, which the registry keeps alive.
    static OWN_SIGN: Cell<*const Sign> = const { Cell::new(std::ptr::null()) };
}

/// Lists the calling OS thread, until it calls [`leave`].
pub(crate) fn enter(thread: ThreadRef) {
    let sign = SystemBox::new(Sign { process: owner_of_memory(), waiting: Mutex::new(None) });
    OWN_SIGN.set(&raw const *sign);
    let mut entry = SystemBox::new(Entry { thread, os_id: os_id(), sign, next: None });
    let mut registry = REGISTRY.get().lock();
    registry.threads += 1;
    registry.bound += usize::from(entry.thread.is_bound());
    registry.spawns += u64::from(entry.thread.spawned_at.is_some() && !entry.thread.is_bound());
    let chain = registry.chain_of(entry.thread.id.get());
    entry.next = chain.take();
    *chain = Some(entry);
}

pub(crate) fn leave(thread: &ThreadRef) {
    OWN_SIGN.set(std::ptr::null());
    let mut registry = REGISTRY.get().lock();
    let mut link = registry.chain_of(thread.id.get());
    while link.as_ref().is_some_and(|entry| entry.thread.id != thread.id) {
        link = &mut link.as_mut().expect("it was just there").next;
    }
    // A forked child has not listed the thread that forked.
    if let Some(mut entry) = link.take() {
        *link = entry.next.take();
        registry.threads -= 1;
        registry.bound -= usize::from(thread.is_bound());
    }
}

/// Runs `sleep`, and meanwhile shows observers what the calling platform thread waits for.
pub(crate) fn while_waiting<R>(waiting: Waiting<&Wait>, sleep: impl FnOnce() -> R) -> R {
    // Taken meanwhile, so that a signal handler that sleeps leaves the sign's lock alone.
    let own = OWN_SIGN.replace(std::ptr::null());
    // SAFETY: only this thread removes its sign, and it clears the pointer first.
    let Some(sign) = (unsafe { own.as_ref() }) else {
        return unlisted::while_waiting(waiting, sleep);
    };
    sign.show(Some(Shown::new(waiting)));
    let _showing = Showing(sign);
    sleep()
}

/// Clears the caller's sign, and gives it back, when it is dropped.
struct Showing<'a>(&'a Sign);

impl Drop for Showing<'_> {
    fn drop(&mut self) {
        self.0.show(None);
        OWN_SIGN.set(self.0);
    }
}

impl Sign {
    fn show(&self, wait: Option<Shown>) {
        // In a forked child, the observer that holds the lock does not exist.
        let lock =
            || (self.process == owner_of_memory()).then(|| self.waiting.lock().ok()).flatten();
        if let Some(mut shown) = self.waiting.try_lock().ok().or_else(lock) {
            *shown = wait;
        }
    }
}

/// The wait of the platform thread with this id.
pub(crate) fn glimpse(id: u64) -> Option<Glimpse> {
    let mut registry = REGISTRY.get().lock();
    let mut chain = iter::successors(registry.chain_of(id).as_deref(), |it| it.next.as_deref());
    let shown = chain.find(|entry| entry.thread.id.get() == id)?.sign.waiting.lock().ok()?;
    // SAFETY: the thread needs its sign's lock to leave.
    shown.as_ref().map(|shown| unsafe { shown.glimpse() })
}

/// Like [`while_waiting`], for a wait that is left to std.
pub(crate) fn while_std_waits<R>(wait: Wait, sleep: impl FnOnce() -> R) -> R {
    while_waiting(Waiting { wait: &wait, since: Stamp::now() }, sleep)
}

/// In order of their ids.
pub(crate) fn platform_threads() -> Vec<PlatformThread> {
    let describe = |entry: &Entry| PlatformThread {
        thread: entry.thread.clone(),
        os_id: entry.os_id,
        waiting: entry.sign.waiting.lock().ok().and_then(|shown| Some(shown.as_ref()?.waiting)),
    };
    loop {
        // Not under the lock, for which a thread may be waiting inside the allocator.
        let mut threads = Vec::with_capacity(2 * platform_counts().0);
        let registry = REGISTRY.get().lock();
        if registry.threads <= threads.capacity() {
            threads.extend(registry.entries().map(describe));
            drop(registry);
            threads.sort_unstable_by_key(|it| it.thread.id);
            return threads;
        }
    }
}

#[cfg(all_threads)]
pub(crate) fn nudge_all() {
    platform_threads().iter().for_each(|it| crate::rt::resume::nudge(&it.thread.0));
}

/// How many platform threads are alive, and how many vstd has ever started.
pub(crate) fn platform_counts() -> (usize, u64) {
    let registry = REGISTRY.get().lock();
    (registry.threads, registry.spawns)
}

/// How many of the platform threads began as virtual ones.
pub(crate) fn bound_count() -> usize {
    REGISTRY.get().lock().bound
}
