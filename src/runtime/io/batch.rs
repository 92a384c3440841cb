//! The transfers that one processor's threads are about to make, gathered for one system call.

use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, mem};

use crate::context::prefetch;
use crate::driver::transfer::{Direction, Transfer};
use crate::driver::uring::{Request, Ring};
use crate::runtime::{self, Lock, Reason, Wait, Waker};

/// Larger buffers would push each other out of the cache before their threads got to use them.
const LARGEST_BATCHED: usize = 64 << 10;

/// How many flushes go without a ring before the kernel is asked for one again.
const FLUSHES_BETWEEN_REFUSALS: u32 = 4096;

/// Makes `transfer` without waiting for the socket: in the caller's batch, if it has one.
#[inline(always)]
pub(crate) fn transfer(mut transfer: Transfer<'_>) -> io::Result<usize> {
    // The miss overlaps with those that the kernel takes on its way to the buffer.
    prefetch(transfer.buffer.addr());
    match runtime::batch() {
        Some(batch) if transfer.len() <= LARGEST_BATCHED => batch.perform(transfer),
        _ => transfer.attempt(),
    }
}

/// A request on the stack of a thread that cannot go on until this is dropped.
struct Entry {
    request: NonNull<Request<'static>>,
    _waker: Waker,
}

// SAFETY: an entry is a unique borrow of a request, which is `Send`.
unsafe impl Send for Entry {}

impl AsMut<Request<'static>> for Entry {
    fn as_mut(&mut self) -> &mut Request<'static> {
        // SAFETY: the request, and all it borrows, are left alone until the waker fires. Nothing
        // that is given this reference keeps any part of it.
        unsafe { self.request.as_mut() }
    }
}

/// What a flush needs, kept from one to the next.
#[derive(Default)]
struct Submitter {
    ring: Option<Ring>,
    flushes_until_retry: u32,
    entries: Vec<Entry>,
}

impl Submitter {
    fn ring(&mut self) -> Option<&mut Ring> {
        if self.ring.is_none() {
            if self.flushes_until_retry == 0 {
                self.ring = Ring::new().ok();
                self.flushes_until_retry = FLUSHES_BETWEEN_REFUSALS;
            }
            self.flushes_until_retry -= 1;
        }
        self.ring.as_mut()
    }
}

#[derive(Default)]
struct State {
    pending: Vec<Entry>,
    /// Taken out for the length of a flush, so that the lock is not held across the call.
    submitter: Option<Box<Submitter>>,
    is_flushing: bool,
}

pub(crate) struct Batch {
    len: AtomicUsize,
    state: Lock<State>,
}

impl Batch {
    /// The length at which a flush is due. A longer batch takes more than one call.
    pub(crate) const CAPACITY: usize = Ring::ENTRIES;

    pub(crate) const fn new() -> Self {
        let state = State { pending: Vec::new(), submitter: None, is_flushing: false };
        Self { len: AtomicUsize::new(0), state: Lock::new(state) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// Parks until the next flush. That is never far off, so nothing else ends the wait.
    #[inline(always)]
    fn perform(&self, transfer: Transfer<'_>) -> io::Result<usize> {
        let name = if transfer.direction == Direction::Read { "read" } else { "write" };
        let reason = Reason::Descriptor(name, transfer.fd.as_raw_fd());
        let mut request = Request::new(transfer);
        let place = NonNull::from(&mut request).cast();
        let publish = |waker| {
            let pending = &mut self.state.lock().pending;
            pending.push(Entry { request: place, _waker: waker });
            self.len.store(pending.len(), Relaxed);
        };
        let _woken = Wait::new(reason).block(publish, || None);
        request.result.expect("a flush gives every request its result")
    }

    /// Makes every pending transfer, and wakes its thread. Any carrier may call this at any time.
    pub(crate) fn flush(&self) {
        let mut state = self.state.lock();
        if state.pending.is_empty() {
            return;
        }
        self.len.store(0, Relaxed);
        if mem::replace(&mut state.is_flushing, true) {
            let mut entries = mem::take(&mut state.pending);
            drop(state);
            return complete(&mut entries);
        }
        let mut submitter = state.submitter.take().unwrap_or_default();
        mem::swap(&mut state.pending, &mut submitter.entries);
        drop(state);

        let mut entries = mem::take(&mut submitter.entries);
        // A lone transfer is cheaper as a call of its own.
        if entries.len() > 1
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

/// Makes the transfers that no ring has made, and wakes all the threads.
fn complete(entries: &mut Vec<Entry>) {
    for mut entry in entries.drain(..) {
        let Request { transfer, result } = entry.as_mut();
        result.get_or_insert_with(|| transfer.attempt());
    }
}
