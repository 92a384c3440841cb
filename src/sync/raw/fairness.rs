//! How long a lock's waiter lets running threads overtake it, as in Go's starvation mode.

use std::time::{Duration, Instant};

use crate::rt::wait_queue::{Entry, Request};

/// A waiter's standing with a lock that running threads may take ahead of it.
///
/// Without a limit, a thread that only ever pauses while holding the lock would starve the others
/// of its processor, since they never run while it is free.
pub(crate) struct Fairness {
    was_woken: bool,
    first_overtaken: Option<Instant>,
}

impl Fairness {
    /// A handover leaves the lock idle until its new owner runs, so it has to be rare.
    const LIMIT: Duration = Duration::from_millis(1);

    pub(crate) fn new() -> Fairness {
        Fairness { was_woken: false, first_overtaken: None }
    }

    pub(crate) fn woken(&mut self) {
        self.was_woken = true;
    }

    /// How to queue now. Asks for `handover` once the waiter has been overtaken for too long.
    pub(crate) fn entry(&mut self, handover: Request) -> Entry {
        let starving = self.was_woken && {
            let now = Instant::now();
            now - *self.first_overtaken.get_or_insert(now) >= Self::LIMIT
        };
        let request = if starving { handover } else { Request::Nothing };
        Entry { request, at_front: self.was_woken }
    }
}
