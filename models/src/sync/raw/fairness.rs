//! No clock: whether waiters ask for a handover is up to the model.

use std::cell::Cell;

use crate::rt::wait_queue::{Entry, Request};

thread_local! {
    /// Loom runs all threads of a model on the test's own.
    pub(crate) static STARVING: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Fairness {
    was_woken: bool,
}

impl Fairness {
    pub(super) fn new() -> Fairness {
        Fairness { was_woken: false }
    }

    pub(super) fn woken(&mut self) {
        self.was_woken = true;
    }

    pub(super) fn entry(&mut self, handover: Request) -> Entry {
        let request = if STARVING.get() { handover } else { Request::Nothing };
        Entry { request, at_front: self.was_woken }
    }
}
