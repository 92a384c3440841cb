//! No spinning, which would only repeat what loom has tried.

pub(super) struct Backoff {
    has_yielded: bool,
}

impl Backoff {
    pub(super) fn new() -> Backoff {
        Backoff { has_yielded: false }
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

pub(super) fn spin_for_lock(look: impl Fn() -> Option<bool>) -> bool {
    look().unwrap_or(false)
}

pub(super) struct Spinner;

impl Spinner {
    pub(super) fn new() -> Spinner {
        Spinner
    }

    pub(super) fn spin<R>(&self, _: impl FnMut() -> Option<R>) -> Option<R> {
        None
    }

    pub(super) fn spin_for_message<R>(&self, _: bool, _: impl FnMut() -> Option<R>) -> Option<R> {
        None
    }
}

pub(super) struct Follower;

impl Follower {
    pub(super) const SMALLEST_BOUND: u64 = 2;

    pub(super) fn new() -> Follower {
        Follower
    }

    pub(super) fn note_sender(&self) {}

    pub(super) fn may_spin(&self) -> bool {
        false
    }

    pub(super) fn catch_up(&self, _position: u64) -> bool {
        false
    }
}

pub(super) fn spin_for_notification(_: impl Fn() -> bool) -> bool {
    false
}
