//! Bounds an executor's tasks in flight.

use std::sync::Arc;

use crate::rt::wait::semaphore::{MAX_PERMITS, RawSemaphore};
use crate::rt::{Wake, cancel};

pub(super) struct Limit(Arc<RawSemaphore>);

/// The right to have one task in flight.
pub(super) struct Place(Arc<RawSemaphore>);

impl Limit {
    pub(super) fn new(tasks: usize) -> Limit {
        Limit(Arc::new(RawSemaphore::new(tasks.min(MAX_PERMITS))))
    }

    pub(super) fn try_take(&self) -> Option<Place> {
        self.0.try_acquire(1).then(|| Place(self.0.clone()))
    }

    pub(super) fn take(&self) -> Place {
        self.try_take().unwrap_or_else(|| match self.0.acquire("executor limit", 1, None) {
            Wake::Cancelled => cancel::unwind(),
            _ => Place(self.0.clone()),
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.release(1);
    }
}
