//! Spares a futex wake the wait queue, or the kernel, unless a thread may be waiting there.
//!
//! A waiter counts itself, and then reads the futex word. A waker has changed the word, and then
//! reads the count. Each has a `SeqCst` fence in between, so at least one of them sees the other.
//!
//! | `waiters` | Meaning | Changed by |
//! |---|---|---|
//! | 0 | Whoever waits from now on sees the word as it is | a waiter, on its way in |
//! | more | So many threads wait, or are about to | each of them, on its way out |

use crate::sys::atomic::Ordering::{Relaxed, SeqCst};
use crate::sys::atomic::{AtomicU32, const_fn, fence};

/// After so many wakes that were used up elsewhere, one goes here.
const ONE_IN: u32 = 31;

/// Stands for all the addresses that hash to it.
pub(crate) struct WaiterCount {
    waiters: AtomicU32,
    passed_over: AtomicU32,
}

impl WaiterCount {
    const_fn! {
        pub(crate) fn new() -> WaiterCount {
            WaiterCount { waiters: AtomicU32::new(0), passed_over: AtomicU32::new(0) }
        }
    }

    /// Counts the caller while it runs `wait`.
    pub(crate) fn counting<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.waiters.fetch_add(1, Relaxed);
        fence(SeqCst);
        let result = wait();
        self.waiters.fetch_sub(1, Relaxed);
        result
    }

    #[inline]
    pub(crate) fn may_have_waiters(&self) -> bool {
        fence(SeqCst);
        self.waiters.load(Relaxed) != 0
    }

    /// Notes a wake that went elsewhere, and says whether that has happened too often.
    pub(crate) fn pass_over(&self) -> bool {
        self.passed_over.fetch_add(1, Relaxed) % ONE_IN == ONE_IN - 1
    }
}
