//! Lets one background thread sleep for as long as there is nothing to watch.
//!
//! | State | Meaning | Next |
//! |---|---|---|
//! | `NOTIFIED` | Something has happened since the listener looked | `QUIET`, by the listener |
//! | `QUIET` | Nothing has | `NOTIFIED`, by a notification; `ASLEEP`, by the listener |
//! | `ASLEEP` | The listener sleeps | `NOTIFIED`, by a notification, which wakes it |

use crate::sys::atomic::Ordering::SeqCst;
use crate::sys::atomic::{AtomicU32, const_fn, fence};
use crate::sys::futex;

const NOTIFIED: u32 = 0;
const QUIET: u32 = 1;
const ASLEEP: u32 = 2;

pub(crate) struct Notify(AtomicU32);

impl Notify {
    const_fn! {
        pub(crate) fn new() -> Notify {
            Notify(AtomicU32::new(QUIET))
        }
    }

    /// Costs only a load while the listener has not looked. To be sure that the listener then sees
    /// what it was notified of, the caller changes that with a `SeqCst` operation first.
    #[inline]
    pub(crate) fn notify(&self) {
        if self.0.load(SeqCst) != NOTIFIED && self.0.swap(NOTIFIED, SeqCst) == ASLEEP {
            futex::wake_one(&self.0);
        }
    }

    /// Whether it has been notified since the last call.
    pub(crate) fn take(&self) -> bool {
        let take = self.0.swap(QUIET, SeqCst) == NOTIFIED;
        fence(SeqCst);
        take
    }

    /// Returns once it has been notified since the last call of [`take`](Self::take).
    pub(crate) fn wait(&self) {
        if self.0.compare_exchange(QUIET, ASLEEP, SeqCst, SeqCst).is_ok() {
            while self.0.load(SeqCst) == ASLEEP {
                futex::wait(&self.0, ASLEEP, None);
            }
        }
    }
}
