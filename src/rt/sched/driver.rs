//! What a carrier needs from the layers above it: timers, sockets, and a place to sleep.

use std::time::Instant;

use super::processor::Processor;

/// What ended a poll, other than sockets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Causes {
    pub(crate) woken: bool,
    pub(crate) broadcast: bool,
    pub(crate) alarm: bool,
}

/// Groups are named by their index. It is called once in many switches.
pub(crate) trait Driver: Send + Sync {
    fn poller(&self, group: usize) -> Box<dyn Poller + '_>;

    /// Ends one carrier's poll, or the next poll. Calls made before that poll returns count as
    /// one. Async-signal-safe.
    fn wake_one(&self, group: usize);

    /// Every poll returns at once, from a call with `true` until its match with `false`.
    fn set_broadcast(&self, group: usize, is_on: bool);

    /// Whether a poll could find a socket's event.
    fn has_sockets(&self, group: usize) -> bool;

    /// Runnable threads wait, because a carrier could not be started.
    fn report_no_carrier(&self, error: &std::io::Error);

    /// Makes a processor's pending writes, and wakes the writers. Any carrier may call this at any time.
    fn flush(&self, processor: &Processor);
}

/// One carrier's view of its group's sockets and timers.
pub(crate) trait Poller {
    /// Waits for events; `None` is for ever. They must be dispatched before the next wait, since an
    /// edge is reported only once.
    fn wait(&mut self, timeout_ms: Option<u32>) -> Causes;

    /// Wakes the threads that wait for the sockets' events, and returns the number of events.
    fn dispatch(&mut self) -> usize;

    /// Whether the group's latest poll is likely to have left events in the kernel.
    fn has_backlog(&self) -> bool;

    fn is_timer_due(&self, now: Instant) -> bool;

    fn fire_timers(&self);
}
