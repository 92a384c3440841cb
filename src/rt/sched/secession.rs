//! A carrier leaves the scheduler, to be the OS thread of the one virtual thread that it has mounted.
//!
//! The thread does not move, so this works wherever it is, and a computing thread's affinity can be
//! set without its help. From then on the OS thread may be confined in any way. So it does nothing
//! more for other threads, and exits when its own has ended.

use std::sync::atomic::Ordering::Relaxed;

use super::carrier::{Carrier, Role};
use super::{meter, metrics};
use crate::rt::task::header::Task;
use crate::rt::task::mount;
use crate::sys::{os_thread, procfs};

impl Carrier {
    /// Makes room for a successor among the carriers.
    pub(super) fn leave_staff(&self) {
        if self.role.get() == Role::Shared {
            self.role
                .set(Role::Bound { has_strangers_children: procfs::calling_thread_has_children() });
            self.scheduler.spares.count_exit();
            os_thread::count_as_own(false);
        }
    }

    /// Called under the thread-locals of the mounted `thread`, which is leaving or wanted.
    #[cold]
    #[inline(never)]
    pub(super) fn secede(&self, thread: &Task) {
        let (scheduler, processor) = (self.scheduler, self.processor());
        let state = &thread.scheduling;
        self.start_meter(thread);
        // SAFETY: null is always valid.
        unsafe { mount::set_carrier(std::ptr::null()) };
        self.host.prepare_for_exit();
        self.leave_staff();
        if let Some(turn) = processor.queue.turn_of(&self.key) {
            // The monitor gives the processor to another.
            processor.may_block.store(turn, Relaxed);
        }
        scheduler.driver.flush(processor);
        let has_ended = state.is_ending.load(Relaxed);
        if !has_ended {
            self.count_end();
            // From here on the counts are of this thread alone.
            meter::own_usage(thread);
        }
        // First, since whoever wants the thread looks for it on the ledger until then.
        state.home.settle(os_thread::id());
        state.binding.complete();
        metrics::delist(self.key.id);
        if !has_ended {
            (scheduler.life.settle)();
        }
    }
}
