//! Only carriers take turns at a lock, and here there are none.

pub(crate) struct Pace;

impl Pace {
    pub(crate) const RWLOCK: Pace = Pace;
    pub(crate) const WAIT_QUEUE: Pace = Pace;
}

pub(crate) fn note_use(_lock: usize) {}

pub(crate) fn after_collision(_lock: usize, _: Pace) {}
