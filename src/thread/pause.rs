//! The ways in which a thread stops for a while. In a cancelled task, those that block unwind.

use std::time::{Duration, Instant};

use crate::rt::{self, Reason, Wait, Wake, cancel, current, deadline_after};

/// Lets other threads run before the caller goes on.
#[inline]
pub fn yield_now() {
    rt::yield_now();
}

/// Blocks for at least `dur`. A virtual thread frees its carrier meanwhile.
#[inline(never)]
pub fn sleep(dur: Duration) {
    if sleep_unless_cancelled(dur) == Wake::Cancelled {
        cancel::unwind_as_last_step();
    }
}

#[inline(never)]
fn sleep_unless_cancelled(dur: Duration) -> Wake {
    if !rt::can_unmount() && !cancel::is_cancellable() {
        let wait = Wait::new(Reason::Sleep).until(deadline_after(dur));
        rt::thread::registry::while_std_waits(wait, || std::thread::sleep(dur));
        return Wake::TimedOut;
    }
    rt::checkpoint();
    Wait::new(Reason::Sleep).unwinding().expire_after(dur)
}

/// Like [`sleep`], in milliseconds.
#[deprecated(note = "replaced by `std::thread::sleep`")]
pub fn sleep_ms(ms: u32) {
    sleep(Duration::from_millis(ms.into()));
}

/// Blocks until the caller's token is there, and consumes it. [`Thread::unpark`] provides it.
///
/// As on std, check your own condition in a loop around this.
///
/// [`Thread::unpark`]: super::Thread::unpark
#[inline]
pub fn park() {
    park_until(None);
}

/// Like [`park`], but gives up after `dur`.
pub fn park_timeout(dur: Duration) {
    park_until(deadline_after(dur));
}

/// Like [`park_timeout`], in milliseconds.
#[deprecated(note = "replaced by `std::thread::park_timeout`")]
pub fn park_timeout_ms(ms: u32) {
    park_timeout(Duration::from_millis(ms.into()));
}

fn park_until(deadline: Option<Instant>) {
    rt::checkpoint();
    let wake = current::with_own_record(|record| {
        let wait = Wait::new(Reason::Park).until(deadline).unwinding_or_spurious();
        let wake = record.unparked.wait(wait);
        if wake == Wake::Woken {
            record.unparked.reset();
        }
        wake
    });
    if wake == Wake::Cancelled {
        cancel::unwind_or_return();
    }
}
