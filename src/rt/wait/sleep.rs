//! Waiting for nothing but the time.

use std::time::Duration;

use crate::rt::task::pin::{can_unmount, pinned};
use crate::rt::time::timers;
use crate::rt::wake::terms::{Wait, Wake, deadline_after};

impl Wait {
    /// Blocks for `duration`, or until a cancellation.
    #[inline]
    pub(crate) fn expire_after(self, duration: Duration) -> Wake {
        let deadline = deadline_after(duration);
        // With its timer set already, the wait has no need to read the clock again.
        if let Some(deadline) = deadline.filter(|_| !duration.is_zero() && can_unmount()) {
            pinned(|| timers::set_own(deadline));
        }
        self.until(deadline).expire()
    }
}
