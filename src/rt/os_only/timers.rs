//! Where every thread is an OS thread, the kernel keeps the timers.

use std::time::Instant;

pub(crate) fn has_own_by(_: Instant) -> bool {
    false
}

pub(crate) fn set_own(_: Instant) {
    unreachable!("no thread is virtual")
}
