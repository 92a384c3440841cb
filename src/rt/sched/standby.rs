//! Where idle carriers sleep while another keeps up with the sockets.
//!
//! The kernel wakes a sleeper in the reactor for every event. If a carrier at work would have
//! polled within microseconds anyway, that only costs both a core's worth of switching. So while
//! turns are brisk the monitor opens the standby, and all carriers but one sleep here until called.
//!
//! | Part of the word | Meaning | Set by | Cleared by |
//! |---|---|---|---|
//! | `OPEN` | Carriers may join, stay and be called | [`Standby::open`] | [`Standby::close`] |
//! | `CALLED` | The one wake-up that may be in flight is here | [`Standby::call`] | The next carrier to leave; [`Standby::close`] |
//! | The rest | How many carriers are here | [`Standby::join`] | [`Standby::leave`] |
//!
//! A call is made only while a carrier is here, so none is left behind. That carrier may be held
//! up by a signal handler, which is why closing takes the call back.

use crate::sys::atomic::AtomicU32;
use crate::sys::atomic::Ordering::SeqCst;
use crate::sys::futex;

const OPEN: u32 = 1;
const CALLED: u32 = 2;
const CARRIER: u32 = 4;

#[derive(Default)]
pub(crate) struct Standby(AtomicU32);

impl Standby {
    pub(crate) fn open(&self) {
        if self.0.load(SeqCst) & OPEN == 0 {
            self.0.fetch_or(OPEN, SeqCst);
        }
    }

    /// Sends every carrier back to the reactor. Says whether the caller must pass a call on to it.
    #[must_use]
    pub(crate) fn close(&self) -> bool {
        let close = |word| (word & OPEN != 0).then_some(word & !(OPEN | CALLED));
        let closed = self.0.try_update(SeqCst, SeqCst, close);
        closed.inspect(|_| futex::wake(&self.0, i32::MAX)).is_ok_and(|word| word & CALLED != 0)
    }

    /// How many carriers are here.
    pub(crate) fn len(&self) -> usize {
        (self.0.load(SeqCst) / CARRIER) as usize
    }

    /// Whether [`join`](Self::join) would succeed just now.
    pub(crate) fn has_room(&self, most: usize) -> bool {
        has_room(self.0.load(SeqCst), most)
    }

    /// Refuses if it is closed, or `most` are here. A caller that has joined must leave.
    pub(crate) fn join(&self, most: usize) -> bool {
        let join = |word| has_room(word, most).then_some(word + CARRIER);
        self.0.try_update(SeqCst, SeqCst, join).is_ok()
    }

    /// Wakes a carrier, unless it is closed or none is here. Async-signal-safe.
    pub(crate) fn call(&self) -> bool {
        let call = |word| (word & OPEN != 0 && word >= CARRIER).then_some(word | CALLED);
        self.0.try_update(SeqCst, SeqCst, call).inspect(|_| futex::wake_one(&self.0)).is_ok()
    }

    /// Says whether the caller has taken a call. If it `may_sleep`, it first waits for one, or for
    /// the standby to close.
    pub(crate) fn leave(&self, may_sleep: bool) -> bool {
        let stays = |word| may_sleep && word & (OPEN | CALLED) == OPEN;
        let leave = |word| (!stays(word)).then(|| (word - CARRIER) & !CALLED);
        loop {
            match self.0.try_update(SeqCst, SeqCst, leave) {
                Ok(word) => return word & CALLED != 0,
                Err(word) => futex::wait(&self.0, word, None),
            }
        }
    }
}

fn has_room(word: u32, most: usize) -> bool {
    word & OPEN != 0 && ((word / CARRIER) as usize) < most
}
