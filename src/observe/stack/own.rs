//! The one stack that can be taken on every platform.

/// A runaway recursion is cut off here.
pub(super) const MOST_FRAMES: usize = 1024;

/// The calling thread's own stack.
pub(in crate::observe) fn addresses() -> Vec<usize> {
    let mut addresses = Vec::new();
    backtrace::trace(|frame| {
        addresses.push(frame.ip().addr());
        addresses.len() < MOST_FRAMES
    });
    addresses
}
