//! Bounds an executor's tasks in flight.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::runtime::{Lock, Reason, Wait, Wake, Waker, cancel};

pub(super) struct Limit(Lock<Places>);

struct Places {
    free: usize,
    waiting: VecDeque<Waker>,
}

/// The right to have one task in flight.
pub(super) struct Place(Arc<Limit>);

impl Limit {
    pub(super) fn new(free: usize) -> Arc<Limit> {
        Arc::new(Limit(Lock::new(Places { free, waiting: VecDeque::new() })))
    }

    pub(super) fn try_take(self: &Arc<Limit>) -> Option<Place> {
        let mut places = self.0.lock();
        places.free = places.free.checked_sub(1)?;
        Some(Place(self.clone()))
    }

    pub(super) fn take(self: &Arc<Limit>) -> Place {
        let id = std::cell::Cell::new(0);
        let publish = |waker: Waker| {
            id.set(waker.id());
            let mut places = self.0.lock();
            match places.free.checked_sub(1) {
                Some(free) => places.free = free,
                None => places.waiting.push_back(waker),
            }
        };
        let withdraw = || {
            let waiting = &mut self.0.lock().waiting;
            waiting.remove(waiting.iter().position(|waker| waker.id() == id.get())?)
        };
        let wait = Wait::new(Reason::Object("executor limit", Arc::as_ptr(self).addr()));
        if wait.unwinding().block(publish, withdraw) == Wake::Cancelled {
            cancel::unwind();
        }
        Place(self.clone())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut places = self.0.0.lock();
        if places.waiting.pop_front().is_none() {
            places.free += 1;
        }
    }
}
