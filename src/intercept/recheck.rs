//! The pace of a thread that expects an event, but may have to find out by itself.

use std::time::Duration;

use crate::rt::tuning::RECHECK;
use crate::rt::{Wait, deadline_after};

pub(super) struct Recheck(Duration);

impl Recheck {
    pub(super) fn new() -> Recheck {
        Recheck(RECHECK[0])
    }

    /// Ends `wait` when it is time to look, which is twice as late each time.
    pub(super) fn limit(&mut self, wait: Wait) -> Wait {
        let pause = self.0;
        self.0 = RECHECK[1].min(2 * pause);
        wait.until(deadline_after(pause))
    }
}
