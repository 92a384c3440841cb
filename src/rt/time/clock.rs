//! A clock that costs one load, for dumps to say how long a thread has waited.
//!
//! The monitor winds it about once a millisecond. While the monitor sleeps, little is running,
//! and readers ask the real clock.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const STOPPED: u64 = 0;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
static LATEST: AtomicU64 = AtomicU64::new(STOPPED);

/// Nanoseconds since the epoch, and never zero.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(u64);

impl Stamp {
    #[inline]
    pub(crate) fn now() -> Stamp {
        match LATEST.load(Relaxed) {
            STOPPED => Stamp::exact(),
            latest => Stamp(latest),
        }
    }

    #[cold]
    #[inline(never)]
    fn exact() -> Stamp {
        Stamp(EPOCH.elapsed().as_nanos() as u64 | 1)
    }

    pub(crate) fn elapsed(self) -> Duration {
        Duration::from_nanos(Stamp::exact().0.saturating_sub(self.0))
    }
}

/// Called before any thread can unmount. With `intercept`, waiting for another thread to set the
/// epoch would be a wait that reads the clock.
#[cfg(virtual_threads)]
pub(crate) fn set_epoch() {
    LazyLock::force(&EPOCH);
}

#[cfg(virtual_threads)]
pub(crate) fn wind() {
    LATEST.store(Stamp::exact().0, Relaxed);
}

#[cfg(virtual_threads)]
pub(crate) fn stop() {
    LATEST.store(STOPPED, Relaxed);
}
