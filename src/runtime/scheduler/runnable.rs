//! The sole right to run a virtual thread.

use std::cell::UnsafeCell;
use std::mem;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use super::hold::Hold;
use super::injector::Linked;
use super::run_queue::Queued;
use super::signal_mask::Mask;
use crate::context::{self, Context, Reservation};
use crate::runtime::packet::Unstarted;
use crate::runtime::parker::Seen;
use crate::runtime::record::{Record, ThreadRef};

/// The scheduler's part of a thread's record.
#[derive(Default)]
pub(in crate::runtime) struct ThreadState {
    /// Only the holder of the [`Runnable`] touches this.
    machine: UnsafeCell<Machine>,
    /// The injector's link. While the thread is parked, it points to its wait instead.
    pub(super) link: AtomicPtr<Record>,
    pub(super) position: AtomicU32,
    /// A joiner pulled this thread ahead, and should follow it at once.
    pub(super) promoted: AtomicBool,
    /// A platform thread waits for its end.
    pub(super) has_platform_joiner: AtomicBool,
    /// Its latest turn lasted long enough for the monitor to notice.
    pub(super) is_hog: AtomicBool,
    /// Written under the lock of the timer's shard.
    pub(super) has_timer: AtomicBool,
    pub(super) hold: Hold,
}

#[derive(Default)]
pub(super) struct Machine {
    pub(super) stack: Stack,
    pub(super) signal_mask: Mask,
}

#[derive(Default)]
pub(super) enum Stack {
    #[default]
    None,
    Reserved(Reservation),
    Bound(Context),
}

/// Exists while a thread is queued or mounted. While the thread is parked, the `PARKED` bit of its
/// parker stands in for it, unless an inspector has a hold on it. It owns the thread's own
/// reference to its record.
#[must_use]
pub(super) struct Runnable(NonNull<Record>);

// SAFETY: a thread that is not mounted may be resumed by any carrier, since its thread-locals
// travel with it. Its closure and result are `Send`.
unsafe impl Send for Runnable {}

impl Runnable {
    #[inline]
    pub(super) fn new(thread: Unstarted, stack: Reservation, signal_mask: Mask) -> Runnable {
        let mut runnable = Runnable(thread.into_thread().into_raw());
        *runnable.machine() = Machine { stack: Stack::Reserved(stack), signal_mask };
        runnable
    }

    /// # Safety
    /// The caller cleared the `PARKED` bit of this virtual thread, or has taken its [`Hold`] and
    /// then found it parked, or is left to queue it by the release of that hold.
    #[inline]
    pub(super) unsafe fn from_suspended(record: NonNull<Record>) -> Runnable {
        Runnable(record)
    }

    #[inline]
    pub(super) fn as_raw(&self) -> NonNull<Record> {
        self.0
    }

    #[inline]
    pub(super) fn machine(&mut self) -> &mut Machine {
        // SAFETY: there is one `Runnable` for a thread, and it is borrowed mutably.
        unsafe { &mut *self.scheduling.machine.get() }
    }

    /// Leaves the thread to its waker, unless something has happened since `seen`.
    #[inline]
    pub(super) fn park(self, seen: Seen) -> Result<(), Runnable> {
        if self.parker.commit(seen) { Ok(()) } else { Err(self) }
    }

    /// Lets go of a thread that has ended.
    #[inline]
    pub(super) fn retire(self) {
        // SAFETY: this is the thread's own reference.
        drop(unsafe { ThreadRef::from_raw(self.0) });
    }
}

impl Machine {
    #[inline]
    pub(super) fn take_stack(&mut self) -> Stack {
        mem::take(&mut self.stack)
    }
}

impl Deref for Runnable {
    type Target = Record;

    #[inline]
    fn deref(&self) -> &Record {
        // SAFETY: the thread's own reference keeps its record alive.
        unsafe { self.0.as_ref() }
    }
}

impl Queued for Runnable {
    /// Only a thread that has not started is pulled ahead. A yield then writes nothing to the
    /// record, which another core may have prefetched along with its neighbours.
    #[inline]
    fn set_position(&mut self, position: u32) {
        if let Stack::Reserved(_) = self.machine().stack {
            self.scheduling.position.store(position, Relaxed);
        }
    }

    #[inline]
    fn prefetch(&self) {
        context::prefetch_record(self.0.addr().get());
    }

    #[inline]
    fn warm_up(&mut self) {
        let latest_wait = self.scheduling.link.load(Relaxed).addr();
        if let Stack::Bound(context) = &self.machine().stack {
            context.prefetch(latest_wait);
        }
    }
}

// SAFETY: the thread's own reference travels with the node, and nothing else writes the link while
// the thread is in the injector.
unsafe impl Linked for Runnable {
    type Node = Record;

    fn link(node: &Record) -> &AtomicPtr<Record> {
        &node.scheduling.link
    }

    fn into_node(self) -> NonNull<Record> {
        self.0
    }

    unsafe fn from_node(node: NonNull<Record>) -> Runnable {
        Runnable(node)
    }
}
