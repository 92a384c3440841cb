//! A deadline as C gives it: a time on one of the kernel's clocks.

use std::time::Duration;

use crate::rt::tuning::CLOCK_CHECK;
use crate::rt::wake::terms::{Wait, deadline_after};

/// `None` if the kernel would call `time` invalid.
pub(crate) fn duration(time: &libc::timespec) -> Option<Duration> {
    let nanos = u32::try_from(time.tv_nsec).ok().filter(|&nanos| nanos < 1_000_000_000)?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, nanos))
}

pub(crate) fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}

pub(crate) fn now(clock: libc::clockid_t) -> Duration {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    duration(&time).unwrap_or_default()
}

#[derive(Clone, Copy)]
pub(crate) struct Moment {
    clock: libc::clockid_t,
    time: Duration,
}

impl Moment {
    pub(crate) fn at(clock: libc::clockid_t, time: Duration) -> Moment {
        Moment { clock, time }
    }

    /// The end of a pthread function's wait. `None` if glibc would call it invalid.
    pub(crate) fn for_pthreads(clock: libc::clockid_t, time: &libc::timespec) -> Option<Moment> {
        let time = duration(&libc::timespec { tv_sec: time.tv_sec.max(0), ..*time })?;
        matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC)
            .then_some(Moment::at(clock, time))
    }

    pub(crate) fn left(self) -> Duration {
        self.time.saturating_sub(now(self.clock))
    }

    pub(crate) fn has_come(self) -> bool {
        self.left().is_zero()
    }

    /// A wait that ends at this moment, or before it if the clock can jump.
    pub(crate) fn limit(self, wait: Wait) -> Wait {
        let is_steady = self.clock == libc::CLOCK_MONOTONIC;
        wait.until(deadline_after(if is_steady {
            self.left()
        } else {
            self.left().min(CLOCK_CHECK)
        }))
    }
}
