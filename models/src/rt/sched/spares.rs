//! A carrier is given one processor, and ends when it loses that.

use std::sync::{Arc, Mutex, OnceLock};

use crate::sys::procfs::OsThread;

pub(crate) struct CarrierHandle {
    pub(crate) id: usize,
    pub(crate) os_thread: OnceLock<OsThread>,
    pub(crate) housekeeping: Arc<()>,
    assignment: Mutex<Option<usize>>,
}

impl CarrierHandle {
    pub(crate) fn for_processor(index: usize) -> Arc<CarrierHandle> {
        let (os_thread, housekeeping) = Default::default();
        let assignment = Some(index).into();
        Arc::new(CarrierHandle { id: index + 1, os_thread, housekeeping, assignment })
    }
}

pub(crate) struct Spares;

impl Spares {
    pub(crate) fn new(_parallelism: usize, _max_carriers: usize) -> Spares {
        Spares
    }

    pub(crate) fn await_assignment(&self, handle: &CarrierHandle) -> Option<usize> {
        handle.assignment.lock().unwrap().take()
    }

    pub(crate) fn put_back(&self, _: Arc<CarrierHandle>) {}
}
