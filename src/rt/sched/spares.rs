//! Counts the carriers, keeps those without a processor for a while, and lets them retire.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::context::Housekeeping;
use crate::rt::task::lock::Lock;
use crate::rt::tuning::{KEEP_SPARE, RESERVE};
use crate::sys::futex;
use crate::sys::procfs::{self, OsThread};

const UNASSIGNED: u32 = u32::MAX;
const DISMISSED: u32 = u32::MAX - 1;

/// What other threads know of a carrier.
pub(crate) struct CarrierHandle {
    pub(crate) id: usize,
    /// Set by the carrier before it runs its first thread.
    pub(crate) os_thread: OnceLock<OsThread>,
    pub(crate) housekeeping: Housekeeping,
    /// The index of the processor that this spare has been given.
    assignment: AtomicU32,
}

impl CarrierHandle {
    pub(crate) fn assign(&self, processor: usize) {
        self.assignment.store(processor as u32, Release);
        futex::wake_one(&self.assignment);
    }
}

pub(crate) struct Spares {
    /// The most recent last, so that the rest stay unused and retire.
    waiting: Lock<Vec<Arc<CarrierHandle>>>,
    carriers: AtomicUsize,
    max_carriers: usize,
    /// No carrier retires while there are no more than this.
    pub(crate) kept: usize,
    /// The number of threads that carriers have been started for.
    pub(crate) provided_for: AtomicUsize,
    next_id: AtomicUsize,
}

impl Spares {
    pub(crate) fn new(parallelism: usize, max_carriers: usize) -> Spares {
        Spares {
            waiting: Lock::new(Vec::new()),
            carriers: AtomicUsize::new(0),
            max_carriers,
            kept: (parallelism + RESERVE).min(max_carriers),
            provided_for: AtomicUsize::new(0),
            next_id: AtomicUsize::new(1),
        }
    }

    /// A carrier that waits for [`CarrierHandle::assign`], or to be put back.
    pub(crate) fn take(&self) -> Option<Arc<CarrierHandle>> {
        self.waiting.lock().pop()
    }

    pub(crate) fn put_back(&self, spare: Arc<CarrierHandle>) {
        self.waiting.lock().push(spare);
    }

    /// Counts a carrier that is about to start.
    pub(crate) fn enrol(&self) -> io::Result<Arc<CarrierHandle>> {
        let max = self.max_carriers;
        let one_more = |carriers| (carriers < max).then_some(carriers + 1);
        if self.carriers.try_update(Relaxed, Relaxed, one_more).is_err() {
            return Err(io::Error::other(format!("VSTD_MAX_CARRIERS allows only {max}")));
        }
        Ok(Arc::new(CarrierHandle {
            id: self.next_id.fetch_add(1, Relaxed),
            os_thread: OnceLock::new(),
            housekeeping: Housekeeping::default(),
            assignment: AtomicU32::new(UNASSIGNED),
        }))
    }

    #[inline]
    pub(crate) fn are_surplus(&self) -> bool {
        self.carriers.load(Relaxed) > self.kept
    }

    pub(crate) fn count_exit(&self) {
        self.carriers.fetch_sub(1, Relaxed);
    }

    /// Tells a carrier that has just been started to exit.
    pub(crate) fn dismiss(&self, handle: &CarrierHandle) {
        self.count_exit();
        handle.assign(DISMISSED as usize);
    }

    /// Blocks a hired or waiting carrier until it has a processor. `None` tells it to exit.
    pub(crate) fn await_assignment(&self, handle: &CarrierHandle) -> Option<usize> {
        let mut patience = KEEP_SPARE;
        let mut since = Instant::now();
        loop {
            let assignment = handle.assignment.swap(UNASSIGNED, Acquire);
            if assignment != UNASSIGNED {
                return (assignment != DISMISSED).then_some(assignment as usize);
            }
            if let Some(left) = patience.checked_sub(since.elapsed()) {
                futex::wait(&handle.assignment, UNASSIGNED, Some(left));
                continue;
            }
            // A child with a parent-death signal would be killed by this thread's exit.
            if !procfs::calling_thread_has_children() && self.withdraw(handle) {
                return None;
            }
            patience *= 2;
            since = Instant::now();
        }
    }

    /// Fails if the carrier has just been hired, or is needed for the reserve.
    fn withdraw(&self, handle: &CarrierHandle) -> bool {
        let mut waiting = self.waiting.lock();
        let index = waiting.iter().position(|spare| spare.id == handle.id);
        let index = index.filter(|_| self.are_surplus());
        index.map(|index| waiting.remove(index)).inspect(|_| self.count_exit()).is_some()
    }
}
