//! Shows the waits for locks of threads that have no place in the registry: those without a record,
//! and pinned virtual ones. They may be inside an allocator, so each entry is on its thread's stack.

use std::cell::Cell;
use std::iter;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::shown::{Glimpse, Shown};
use crate::rt::task::current;
use crate::rt::task::holder::Holder;
use crate::rt::task::lock::Lock;
use crate::rt::wake::terms::{Reason, Wait, Waiting};
use crate::sys::fork::owner_of_memory;

type Link = Cell<Option<NonNull<Entry>>>;

struct Entry {
    thread: Holder,
    shown: Shown,
    next: Link,
}

#[repr(align(64))]
struct Chain(Link);

// SAFETY: its entries are reached only under its lock, and each leaves before its frame ends.
unsafe impl Send for Chain {}

impl Chain {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        // SAFETY: as above, and `self` borrows from the lock's guard.
        let follow = |link: &Link| link.get().map(|entry| unsafe { entry.as_ref() });
        iter::successors(follow(&self.0), move |entry| follow(&entry.next))
    }
}

thread_local! {
    /// Keeps a signal handler that waits from a chain's lock, which its own thread may hold.
    static IS_BUSY: Cell<bool> = const { Cell::new(false) };
}

/// Gives the caller the use of one chain.
struct Access(&'static Lock<Chain>);

impl Access {
    /// `None` in a forked child too, where the chains are the parent's, and may be locked for good.
    fn to_chain_of(thread: Holder) -> Option<Access> {
        static CHAINS: [Lock<Chain>; 61] = [const { Lock::new(Chain(Cell::new(None))) }; _];
        static PROCESS: AtomicU32 = AtomicU32::new(0);
        let process = owner_of_memory();
        if PROCESS.load(Relaxed) == 0 {
            PROCESS.store(process, Relaxed);
        }
        (PROCESS.load(Relaxed) == process && !IS_BUSY.replace(true))
            .then(|| Access(&CHAINS[thread.bits() as usize % CHAINS.len()]))
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        IS_BUSY.set(false);
    }
}

/// Takes an entry out of its chain when it is dropped.
struct Listing<'a>(Access, &'a Entry);

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        let Listing(Access(chain), entry) = self;
        let chain = chain.lock();
        let mut links = iter::once(&chain.0).chain(chain.entries().map(|it| &it.next));
        let link = links.find(|link| link.get() == Some(NonNull::from(*entry)));
        link.expect("it was listed").set(entry.next.get());
    }
}

pub(super) fn while_waiting<R>(waiting: Waiting<&Wait>, sleep: impl FnOnce() -> R) -> R {
    if !matches!(waiting.wait.reason, Reason::Lock(..)) {
        return sleep();
    }
    let thread = current::holder();
    let Some(access) = Access::to_chain_of(thread) else { return sleep() };
    let entry = Entry { thread, shown: Shown::new(waiting), next: Cell::new(None) };
    let chain = access.0.lock();
    entry.next.set(chain.0.replace(Some(NonNull::from(&entry))));
    drop(chain);
    let _listing = Listing(access, &entry);
    sleep()
}

/// The wait of the thread that has this mark.
#[cfg_attr(not(linux_kernel), allow(dead_code))]
pub(crate) fn glimpse(thread: Holder) -> Option<Glimpse> {
    let access = Access::to_chain_of(thread)?;
    let chain = access.0.lock();
    let entry = chain.entries().find(|entry| entry.thread == thread)?;
    // SAFETY: the thread needs the chain's lock to leave.
    Some(unsafe { entry.shown.glimpse() })
}
