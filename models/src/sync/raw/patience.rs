//! No spinning and no clock: whether waiters ask for a handover is up to the model.

use std::cell::Cell;

use crate::runtime::wait_queue::{Entry, Request};

thread_local! {
    /// Loom runs all threads of a model on the test's own.
    pub(crate) static STARVING: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Backoff {
    has_yielded: bool,
}

impl Backoff {
    pub(super) fn new() -> Backoff {
        Backoff { has_yielded: false }
    }

    pub(super) fn patient() -> Backoff {
        Backoff::new()
    }

    pub(super) fn spin(&mut self) -> bool {
        false
    }

    pub(super) fn after_collision(&mut self) {}

    pub(super) fn for_straggler(&mut self) {
        // Two spinners can yield to each other any number of times, which shows nothing new. The
        // run still has to end.
        if std::mem::replace(&mut self.has_yielded, true) {
            loom::skip_branch();
        }
        loom::thread::yield_now();
    }
}

pub(super) struct Spinner;

impl Spinner {
    pub(super) fn new() -> Spinner {
        Spinner
    }

    pub(super) fn spin<R>(&self, _: impl FnMut() -> Option<R>) -> Option<R> {
        None
    }
}

pub(super) fn spin_for_notification(_: impl Fn() -> bool) -> bool {
    false
}

pub(super) struct Turn {
    was_woken: bool,
}

impl Turn {
    pub(super) fn new() -> Turn {
        Turn { was_woken: false }
    }

    pub(super) fn woken(&mut self) {
        self.was_woken = true;
    }

    pub(super) fn entry(&mut self, handover: Request) -> Entry {
        let request = if STARVING.get() { handover } else { Request::Nothing };
        Entry { request, at_front: self.was_woken }
    }
}
