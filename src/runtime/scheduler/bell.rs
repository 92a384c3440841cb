//! Lets one background thread sleep for as long as there is nothing to watch.
//!
//! | State | Meaning | Next |
//! |---|---|---|
//! | `RUNG` | Something has happened since the listener looked | `QUIET`, by the listener |
//! | `QUIET` | Nothing has | `RUNG`, by a ring; `ASLEEP`, by the listener |
//! | `ASLEEP` | The listener sleeps | `RUNG`, by a ring, which wakes it |

use crate::runtime::atomic::Ordering::SeqCst;
use crate::runtime::atomic::{AtomicU32, const_fn, fence};
use crate::runtime::futex;

const RUNG: u32 = 0;
const QUIET: u32 = 1;
const ASLEEP: u32 = 2;

pub(super) struct Bell(AtomicU32);

impl Bell {
    const_fn! {
        pub(super) fn new() -> Bell {
            Bell(AtomicU32::new(QUIET))
        }
    }

    /// Costs only a load while the listener has not looked. To be sure that the listener then sees
    /// what it was rung for, the caller changes that with a `SeqCst` operation first.
    #[inline]
    pub(super) fn ring(&self) {
        if self.0.load(SeqCst) != RUNG && self.0.swap(RUNG, SeqCst) == ASLEEP {
            futex::wake_one(&self.0);
        }
    }

    /// Whether it has rung since the last call.
    pub(super) fn has_rung(&self) -> bool {
        let has_rung = self.0.swap(QUIET, SeqCst) == RUNG;
        fence(SeqCst);
        has_rung
    }

    /// Returns once it has rung since the last call of [`has_rung`](Self::has_rung).
    pub(super) fn wait(&self) {
        if self.0.compare_exchange(QUIET, ASLEEP, SeqCst, SeqCst).is_ok() {
            while self.0.load(SeqCst) == ASLEEP {
                futex::wait(&self.0, ASLEEP, None);
            }
        }
    }
}
