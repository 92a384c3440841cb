//! Where idle carriers sleep while another keeps up with the sockets.
//!
//! The kernel wakes a sleeper in the reactor for every event. If a carrier at work would have
//! polled within microseconds anyway, that only costs both a core's worth of switching. So while
//! turns are brisk the monitor opens the standby, and all carriers but one sleep here until called.
//!
//! | Part of the word | Meaning | Changed by |
//! |---|---|---|
//! | `OPEN` | Carriers may join, and stay | The monitor; cleared by a refresh too |
//! | `WAITING` | Carriers that have joined, less `CALLS` | Up by [`Standby::join`]; down by a call, or by one that leaves and finds none |
//! | `CALLS` | Wake-ups that no carrier has taken yet | Up by [`Standby::call`]; down by whichever carrier leaves next |
//!
//! A call stands for one carrier that has joined, so no wake-up is left behind.

use crate::runtime::atomic::AtomicU32;
use crate::runtime::atomic::Ordering::SeqCst;
use crate::runtime::futex;

const WAITING: u32 = (1 << 15) - 1;
const CALL: u32 = 1 << 15;
const CALLS: u32 = WAITING * CALL;
const OPEN: u32 = 1 << 31;

#[derive(Default)]
pub(super) struct Standby(AtomicU32);

impl Standby {
    pub(super) fn open(&self) {
        if !self.is_open() {
            self.0.fetch_or(OPEN, SeqCst);
        }
    }

    /// Sends every carrier back to the reactor.
    pub(super) fn close(&self) {
        if self.is_open() && self.0.fetch_and(!OPEN, SeqCst) & WAITING != 0 {
            futex::wake(&self.0, i32::MAX);
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.load(SeqCst) & OPEN != 0
    }

    /// How many carriers are here.
    pub(super) fn len(&self) -> usize {
        let word = self.0.load(SeqCst);
        ((word & WAITING) + (word & CALLS) / CALL) as usize
    }

    /// Refuses if it is closed, or `most` are waiting. The caller must then [`leave`](Self::leave).
    pub(super) fn join(&self, most: usize) -> bool {
        let has_room = |word| ((word & WAITING) as usize) < most.min(WAITING as usize / 2);
        let join = |word| (word & OPEN != 0 && has_room(word)).then_some(word + 1);
        self.0.fetch_update(SeqCst, SeqCst, join).is_ok()
    }

    /// Wakes a carrier, unless none waits here. Async-signal-safe.
    pub(super) fn call(&self) -> bool {
        let call = |word| (word & WAITING != 0).then(|| word - 1 + CALL);
        self.0.fetch_update(SeqCst, SeqCst, call).inspect(|_| futex::wake_one(&self.0)).is_ok()
    }

    /// Says whether the caller has taken a call. If it `may_sleep`, it first waits for one, or for
    /// the standby to close.
    pub(super) fn leave(&self, may_sleep: bool) -> bool {
        let leave = |word| match word & CALLS {
            0 => (!may_sleep || word & OPEN == 0).then(|| word - 1),
            _ => Some(word - CALL),
        };
        loop {
            match self.0.fetch_update(SeqCst, SeqCst, leave) {
                Ok(word) => return word & CALLS != 0,
                Err(word) => futex::wait(&self.0, word, None),
            }
        }
    }
}
