//! Learns whether a ring says of a socket that a read has left bytes behind.
//!
//! Plain TCP does. MPTCP and BPF socket maps pass for TCP and never do, so the ring's silence shows
//! that a socket is empty only once it has spoken. Racing updates at worst cost a read.
//!
//! | State | Meaning | Next |
//! |---|---|---|
//! | `UNASKED` | No read has needed to know | `PROBES`, by a silent read that filled its buffer |
//! | `PROBES` down to `SILENT` | Each step down is a peek, which always leaves bytes behind | |
//! | `SPEAKS` | Final | Reached from any state |

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::driver::transfer::Moved;

const UNASKED: u8 = 0;
const SILENT: u8 = 1;
/// More than one, since a peek may not go through a ring at all.
const PROBES: u8 = SILENT + 4;
const SPEAKS: u8 = u8::MAX;

#[derive(Default)]
pub(crate) struct Leftovers(AtomicU8);

impl Leftovers {
    /// Takes note of a read that filled its buffer. Says whether it is known to have left nothing.
    #[inline]
    pub(crate) fn are_none_after(&self, read: Moved) -> bool {
        match (read.is_flagged_nonempty, self.0.load(Relaxed)) {
            (Some(false), SPEAKS) => return true,
            (Some(false), UNASKED) => self.0.store(PROBES, Relaxed),
            (Some(true), state) if state != SPEAKS => self.0.store(SPEAKS, Relaxed),
            _ => {}
        }
        false
    }

    /// Whether to peek before the next batched read, and take note of that too.
    #[inline]
    pub(crate) fn take_probe(&self) -> bool {
        let state = self.0.load(Relaxed);
        let is_wanted = (SILENT + 1..=PROBES).contains(&state);
        if is_wanted {
            self.0.store(state - 1, Relaxed);
        }
        is_wanted
    }
}
