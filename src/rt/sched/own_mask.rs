//! The signal mask of a virtual thread that changes it.
//!
//! The change goes straight to the kernel, and the new mask goes with the thread from carrier to
//! carrier. It is read back again when the thread unmounts, since a handler's return undoes a change.
//! Only a thread that unblocks what it inherited, or leaves a signal pending, has to be bound: it
//! means to take those signals itself.

use std::cell::Cell;
use std::ffi::CStr;

use super::carrier::Carrier;
use crate::rt::task::binding::{Mark, Stage};
use crate::rt::task::cause;
use crate::rt::task::header::Task;
use crate::rt::task::pin::pinned;
use crate::sys::procfs::OsThread;
use crate::sys::signal_mask::Mask;

pub(super) const CALL: &CStr = c"pthread_sigmask";

thread_local!(static INHERITED: Cell<Option<Mask>> = const { Cell::new(None) });

impl Carrier {
    /// Learns the mask of the mounted `thread`, or sets that to leave.
    #[cold]
    #[inline(never)]
    pub(super) fn follow_mask(&self, thread: &Task) {
        let (old, new) = (self.signal_mask(), Mask::of_calling_thread());
        let inherited = INHERITED.get().unwrap_or(old);
        INHERITED.set(Some(inherited));
        if inherited.blocks_more_than(new) || !self.scheduler.idle_mask.admits(new) {
            thread.scheduling.binding.begin(Stage::Leaving, cause::number(CALL));
        } else if new != old {
            self.count_arrival(new);
            pinned(|| self.scheduler.idle_mask.open_for(new));
            self.count_departure(old);
            self.note_signal_mask(new);
        }
    }

    /// For a mounted `thread` that has [`Mark::OwnMask`], before it unmounts, spawns or ends.
    #[cold]
    #[inline(never)]
    pub(super) fn review_mask(&self, thread: &Task) {
        self.follow_mask(thread);
        if pinned(has_pending) {
            thread.scheduling.binding.begin(Stage::Leaving, cause::number(CALL));
        }
    }

    /// Like [`Self::review_mask`], and returns the mask with which `thread` is to be mounted again.
    pub(super) fn take_leave_of_mask(&self, thread: &Task) -> Mask {
        self.review_mask(thread);
        // With any other mask, the next thread could be sent a `SIGPIPE` that this one had blocked.
        if INHERITED.get() == Some(self.signal_mask()) {
            thread.scheduling.binding.clear(Mark::OwnMask);
        }
        self.signal_mask()
    }
}

/// Whether a blocked signal waits for the calling OS thread, as opposed to any of the process's.
fn has_pending() -> bool {
    let own = || OsThread::current().signals("SigPnd:");
    Mask::pending() != Mask(0) && own().is_none_or(|signals| signals != 0)
}
