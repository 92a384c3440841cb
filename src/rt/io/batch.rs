//! The writes that one processor's threads are about to make, gathered to be made together.
//!
//! A ring makes them in one system call. They gain without one too: sent back to back, they wake
//! a receiver on this machine once, not once in every few.

use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{io, mem};

use super::watch::Doubt;
use crate::driver::Backend;
use crate::driver::syscall::{poll, poll_entry};
use crate::driver::transfer::Transfer;
use crate::driver::uring::{Request, Ring};
use crate::rt::task::lock::Lock;
use crate::rt::tuning::FLUSHES_BETWEEN_REFUSALS;
use crate::rt::wake::terms::{Reason, Wait};
use crate::rt::wake::waker::Waker;
use crate::sys::lineage;

struct Order<'a> {
    request: Request<'a>,
    /// The socket is to be checked just before this write. If it is empty, the next read is left
    /// out until an event announces it. Otherwise a writer whose peer answers during the flush
    /// would read at once, and pass a backlog of events again and again.
    doubt: Option<Doubt<'a>>,
}

/// An order on the stack of a thread that cannot go on until this is dropped.
struct Entry {
    order: NonNull<Order<'static>>,
    has_doubt: bool,
    _waker: Waker,
}

// SAFETY: an entry is a unique borrow of an order, which is `Send`.
unsafe impl Send for Entry {}

impl Entry {
    fn order(&mut self) -> &mut Order<'static> {
        // SAFETY: the order, and all it borrows, are left alone until the waker fires. Nothing
        // that is given this reference keeps any part of it.
        unsafe { self.order.as_mut() }
    }
}

impl AsMut<Request<'static>> for Entry {
    fn as_mut(&mut self) -> &mut Request<'static> {
        &mut self.order().request
    }
}

/// What a flush needs, kept from one to the next.
#[derive(Default)]
struct Submitter {
    ring: Option<Ring>,
    flushes_until_retry: u32,
    entries: Vec<Entry>,
    checks: Vec<libc::pollfd>,
}

impl Submitter {
    fn ring(&mut self) -> Option<&mut Ring> {
        if lineage::are_carriers_filtered() {
            self.ring = None;
        } else if self.ring.is_none() {
            if self.flushes_until_retry == 0 {
                self.ring = Ring::new().ok();
                self.flushes_until_retry = FLUSHES_BETWEEN_REFUSALS;
            }
            self.flushes_until_retry -= 1;
        }
        self.ring.as_mut()
    }

    fn check_doubts(&mut self, entries: &mut [Entry]) {
        let check = |order: &mut Order| poll_entry(order.request.transfer.fd, Doubt::SIGNS);
        self.checks.clear();
        self.checks.extend(in_doubt(entries).map(check));
        if !self.checks.is_empty() && poll(&mut self.checks, Some(Duration::ZERO)).is_ok() {
            let empty = in_doubt(entries).zip(&self.checks).filter(|(_, found)| found.revents == 0);
            empty.filter_map(|(order, _)| order.doubt).for_each(Doubt::note_empty);
        }
    }
}

fn in_doubt(entries: &mut [Entry]) -> impl Iterator<Item = &mut Order<'static>> {
    entries.iter_mut().filter(|entry| entry.has_doubt).map(Entry::order)
}

#[derive(Default)]
struct State {
    pending: Vec<Entry>,
    /// Taken out for the length of a flush, so that the lock is not held across the call.
    submitter: Option<Box<Submitter>>,
    is_flushing: bool,
}

pub(crate) struct Batch {
    backend: Backend,
    state: Lock<State>,
}

impl Batch {
    /// The length at which a flush is due. A longer batch takes more than one call.
    pub(crate) const CAPACITY: usize = Ring::ENTRIES;

    pub(crate) fn new(backend: Backend) -> Self {
        Self { backend, state: Lock::default() }
    }

    /// Parks until the next flush. That is never far off, so nothing else ends the wait. `len`
    /// shows the scheduler how many transfers are pending.
    #[inline(always)]
    pub(crate) fn perform(
        &self,
        transfer: Transfer<'_>,
        doubt: Option<Doubt<'_>>,
        len: &AtomicUsize,
    ) -> io::Result<usize> {
        let reason = Reason::Descriptor("write", transfer.fd.as_raw_fd());
        let mut order = Order { request: Request::new(transfer), doubt };
        let place = NonNull::from(&mut order).cast();
        let publish = |waker| {
            let pending = &mut self.state.lock().pending;
            pending.push(Entry { order: place, has_doubt: doubt.is_some(), _waker: waker });
            len.store(pending.len(), Relaxed);
        };
        let _woken = Wait::new(reason).block(publish, || None);
        order.request.result.expect("a flush gives every request its result")
    }

    /// Makes every pending write, and wakes the writers. Any carrier may call this at any time.
    pub(crate) fn flush(&self, len: &AtomicUsize) {
        let mut state = self.state.lock();
        if state.pending.is_empty() {
            return;
        }
        len.store(0, Relaxed);
        if mem::replace(&mut state.is_flushing, true) {
            let mut entries = mem::take(&mut state.pending);
            drop(state);
            return complete(&mut entries);
        }
        let mut submitter = state.submitter.take().unwrap_or_default();
        mem::swap(&mut state.pending, &mut submitter.entries);
        drop(state);

        let mut entries = mem::take(&mut submitter.entries);
        submitter.check_doubts(&mut entries);
        // A lone transfer is cheaper as a call of its own.
        if entries.len() > 1
            && self.backend == Backend::Uring
            && let Some(ring) = submitter.ring()
        {
            entries.chunks_mut(Ring::ENTRIES).for_each(|chunk| ring.perform(chunk));
        }
        complete(&mut entries);
        submitter.entries = entries;

        let mut state = self.state.lock();
        (state.submitter, state.is_flushing) = (Some(submitter), false);
    }
}

/// Makes the transfers that no ring has made, and wakes the threads.
fn complete(entries: &mut Vec<Entry>) {
    for entry in entries.iter_mut() {
        let Request { transfer, result } = entry.as_mut();
        result.get_or_insert_with(|| transfer.attempt());
    }
    // Dropping an entry wakes its thread.
    entries.clear();
}
