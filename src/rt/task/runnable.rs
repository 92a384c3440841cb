//! The sole right to run a virtual thread.

use std::ops::Deref;
use std::ptr::NonNull;

use super::header::{Task, TaskRef};
use super::parker::Seen;
use super::state::{Machine, Stack};
use crate::context::{self, Reservation};
use crate::sys::signal_mask::Mask;

/// Exists while a thread is queued or mounted. While the thread is parked, the `PARKED` bit of its
/// parker stands in for it, unless an inspector has a hold on it. It owns the thread's own
/// reference to its task.
#[must_use]
pub(crate) struct Runnable(NonNull<Task>);

// SAFETY: a thread that is not mounted may be resumed by any carrier, since its thread-locals
// travel with it. Its closure and result are `Send`.
unsafe impl Send for Runnable {}

impl Runnable {
    /// # Safety
    /// `thread` is the own reference of a virtual thread that has not started.
    #[inline]
    pub(crate) unsafe fn new(thread: TaskRef, stack: Reservation, signal_mask: Mask) -> Runnable {
        let mut runnable = Runnable(thread.into_raw());
        let stack = Stack::Reserved(stack, context::modes_to_inherit());
        *runnable.machine() = Machine { stack, signal_mask };
        runnable
    }

    /// # Safety
    /// The caller cleared the `PARKED` bit of this virtual thread, or has taken its hold and
    /// then found it parked, or is left to queue it by the release of that hold. Or it takes back what
    /// [`as_raw`](Self::as_raw) gave for a token that it then forgot.
    #[inline]
    pub(crate) unsafe fn from_suspended(task: NonNull<Task>) -> Runnable {
        Runnable(task)
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> NonNull<Task> {
        self.0
    }

    #[inline]
    pub(crate) fn machine(&mut self) -> &mut Machine {
        // SAFETY: there is one `Runnable` for a thread, and it is borrowed mutably.
        unsafe { &mut *self.scheduling.machine.get() }
    }

    /// Leaves the thread to its waker, unless something has happened since `seen`.
    #[inline]
    pub(crate) fn park(self, seen: Seen) -> Result<(), Runnable> {
        if self.parker.commit(seen) { Ok(()) } else { Err(self) }
    }

    /// Lets go of a thread that has ended.
    #[inline]
    pub(crate) fn retire(self) {
        // SAFETY: this is the thread's own reference.
        drop(unsafe { TaskRef::from_raw(self.0) });
    }
}

impl Deref for Runnable {
    type Target = Task;

    #[inline]
    fn deref(&self) -> &Task {
        // SAFETY: the thread's own reference keeps its task alive.
        unsafe { self.0.as_ref() }
    }
}
