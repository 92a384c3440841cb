//! Waiting for a change that no event announces.

use std::time::{Duration, Instant};

use crate::rt::wake::terms::{Wait, Wake};
use crate::rt::wake::waker::Event;

/// Pauses between attempts, each twice as long as the last.
pub(crate) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Default for Backoff {
    fn default() -> Backoff {
        Backoff::between([Duration::from_micros(50), Duration::from_millis(50)])
    }
}

impl Backoff {
    pub(crate) fn between([next, longest]: [Duration; 2]) -> Backoff {
        Backoff { next, longest }
    }

    pub(crate) fn next_attempt(&mut self) -> Instant {
        let pause = self.next;
        self.next = self.longest.min(2 * pause);
        Instant::now() + pause
    }

    /// Returns `Woken` when it is time for the next attempt, unless `wait` ends before then.
    pub(crate) fn pause(&mut self, wait: Wait) -> Wake {
        self.pause_in(wait, |wait| Event::new().wait(wait))
    }

    /// Like [`Self::pause`], in a wait that something else may end too.
    pub(crate) fn pause_in(&mut self, wait: Wait, block: impl FnOnce(Wait) -> Wake) -> Wake {
        let next_attempt = self.next_attempt();
        if wait.deadline.is_some_and(|deadline| deadline <= next_attempt) {
            return block(wait);
        }
        match block(wait.until(Some(next_attempt))) {
            Wake::TimedOut => Wake::Woken,
            other => other,
        }
    }
}
