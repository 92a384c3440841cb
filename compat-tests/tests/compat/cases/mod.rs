//! The cases. What they observe must not depend on how threads are scheduled.

use std::time::{Duration, Instant};

use super::{builder, lib};
use crate::harness::Trial;

pub mod channel;
pub mod condvar;
pub mod descriptor;
pub mod lock;
pub mod once;
pub mod per_thread;
pub mod per_thread_signals;
pub mod process;
pub mod scope;
pub mod sequence;
pub mod tcp;
pub mod thread;
pub mod thread_local;
pub mod time;
pub mod types;
pub mod udp;
pub mod unix;

/// A timeout that is meant to expire.
const MOMENT: Duration = Duration::from_millis(3);

/// Timeouts that overflow one representation of a deadline or another.
const FAR: [Duration; 5] = [
    Duration::MAX,
    Duration::from_secs(i64::MAX as u64),
    Duration::from_nanos(u64::MAX),
    Duration::from_nanos(i64::MAX as u64),
    Duration::from_millis(u32::MAX as u64 + 1),
];

/// Runs `action` once other threads have had time to block. No result may rely on that.
fn soon<R>(action: impl FnOnce() -> R) -> R {
    lib::thread::sleep(MOMENT);
    action()
}

/// Returns what `wait` returns, and whether it took [`MOMENT`] or more.
fn lasts<R>(wait: impl FnOnce() -> R) -> (R, bool) {
    let start = Instant::now();
    (wait(), start.elapsed() >= MOMENT)
}

/// Drops `value` while unwinding, with no panic message.
fn unwind_with<T>(value: impl FnOnce() -> T) {
    let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let _value = value();
        unwind()
    }));
    assert!(unwound.is_err());
}

/// Panics with no message.
fn unwind() -> ! {
    std::panic::resume_unwind(Box::new("on purpose"))
}

/// Runs a closure when dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Bytes in which a lost, repeated or moved run shows.
fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}
