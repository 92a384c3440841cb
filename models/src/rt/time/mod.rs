pub(crate) mod clock;
#[path = "../../../../src/rt/time/shards.rs"]
pub(crate) mod shards;
#[path = "../../../../src/rt/time/timer_queue.rs"]
pub(crate) mod timer_queue;

pub(crate) mod timers {
    use std::time::Instant;

    pub(crate) fn has_own_by(_: Instant) -> bool {
        false
    }

    pub(crate) fn set_own(_: Instant) {}
}
