//! A wait in the kernel, as its thread shows it to observers.

use std::cell::Cell;

use crate::rt::task::holder::Holder;
use crate::rt::wake::terms::{Reason, Wait, Waiting};

/// Kept under a lock that the thread takes before it leaves the wait.
#[derive(Clone, Copy)]
pub(super) struct Shown {
    pub(super) waiting: Waiting,
    serial: u64,
}

/// What an observer saw of a wait.
#[derive(Clone, Copy)]
pub(crate) struct Glimpse {
    pub(crate) waiting: Waiting,
    /// Who held the lock that it is for.
    pub(crate) holder: Option<Holder>,
    /// If two glimpses of an OS thread agree on this, it has been in the wait between them.
    pub(crate) serial: u64,
}

impl Shown {
    pub(super) fn new(waiting: Waiting<&Wait>) -> Shown {
        thread_local!(static WAITS: Cell<u64> = const { Cell::new(0) });
        WAITS.set(WAITS.get() + 1);
        Shown { waiting: waiting.copied(), serial: WAITS.get() }
    }

    /// # Safety
    /// The thread cannot leave the wait during the call.
    pub(super) unsafe fn glimpse(&self) -> Glimpse {
        // SAFETY: the caller's promise.
        Glimpse { serial: self.serial, ..unsafe { Glimpse::of(self.waiting) } }
    }
}

impl Glimpse {
    /// # Safety
    /// The thread cannot leave the wait during the call.
    pub(crate) unsafe fn of(waiting: Waiting) -> Glimpse {
        let holder = match waiting.wait.reason {
            // SAFETY: the waiter borrows the lock.
            Reason::Lock(kind, address) => unsafe { (kind.holder)(address) },
            _ => None,
        };
        Glimpse { waiting, holder, serial: 0 }
    }
}
