//! Waiting for a change that no event announces.

use std::time::{Duration, Instant};

use crate::rt::wake::terms::{Wait, Wake};
use crate::rt::wake::waker::Event;

/// Pauses between attempts, each twice as long as the last.
#[derive(Default)]
pub(crate) struct Backoff {
    pauses: u32,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_micros(50);
    const MOST_DOUBLINGS: u32 = 10;

    /// Returns `Woken` when it is time for the next attempt, unless `wait` ends before then.
    pub(crate) fn pause(&mut self, wait: Wait) -> Wake {
        self.pause_in(wait, |wait| Event::new().wait(wait))
    }

    /// Like [`Self::pause`], in a wait that something else may end too.
    pub(crate) fn pause_in(&mut self, wait: Wait, block: impl FnOnce(Wait) -> Wake) -> Wake {
        let next_attempt = Instant::now() + Self::SHORTEST * (1 << self.pauses);
        self.pauses = Self::MOST_DOUBLINGS.min(self.pauses + 1);
        if wait.deadline.is_some_and(|deadline| deadline <= next_attempt) {
            return block(wait);
        }
        match block(wait.until(Some(next_attempt))) {
            Wake::TimedOut => Wake::Woken,
            other => other,
        }
    }
}
