//! The head of a thread's allocation, and the counted reference to it.

use std::num::NonZero;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::{mem, process};

use super::parker::Parker;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicU32, fence};

#[repr(C)]
pub(crate) struct Task {
    /// First, so that a waker's pointer is also a pointer to the task.
    pub(crate) parker: Parker,
    references: AtomicU32,
    pub(crate) methods: &'static Methods,
    #[cfg(virtual_threads)]
    pub(crate) scheduling: super::state::Scheduling,
    pub(crate) id: NonZero<u64>,
}

/// The operations that depend on what follows the task in its allocation.
pub(crate) struct Methods {
    /// Runs the closure and stores its result. Called at most once, by the thread itself.
    pub(crate) run: unsafe fn(NonNull<Task>),
    pub(crate) free: unsafe fn(NonNull<Task>),
}

/// Takes `count` consecutive thread ids, and returns the first.
pub(crate) fn take_ids(count: u64) -> NonZero<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NonZero::new(NEXT.fetch_add(count, Relaxed)).expect("thread ids outlast the machine")
}

impl Task {
    /// A task to which the caller holds `references` references.
    #[inline]
    pub(crate) fn new(
        id: NonZero<u64>,
        is_virtual: bool,
        references: u32,
        methods: &'static Methods,
    ) -> Task {
        Task {
            parker: Parker::new(is_virtual),
            references: AtomicU32::new(references),
            methods,
            #[cfg(virtual_threads)]
            scheduling: Default::default(),
            id,
        }
    }

    /// Whether it was spawned as a virtual thread, and has not been bound.
    #[inline]
    pub(crate) fn is_virtual(&self) -> bool {
        self.began_virtual() && !self.is_bound()
    }

    #[inline]
    pub(crate) fn began_virtual(&self) -> bool {
        #[cfg(virtual_threads)]
        return self.parker.is_virtual() || self.scheduling.binding.cause().is_some();
        #[cfg(not(virtual_threads))]
        self.parker.is_virtual()
    }

    #[inline]
    pub(crate) fn is_bound(&self) -> bool {
        #[cfg(virtual_threads)]
        return self.scheduling.binding.stage() == super::binding::Stage::Bound;
        #[cfg(not(virtual_threads))]
        false
    }
}

/// Keeps a [`Task`] alive.
pub(crate) struct TaskRef(NonNull<Task>);

// SAFETY: a task's fields are immutable or atomic, but for the scheduler's, which guards its own.
// What follows the task has been dropped before the last reference frees the allocation.
unsafe impl Send for TaskRef {}
// SAFETY: as above.
unsafe impl Sync for TaskRef {}

impl TaskRef {
    /// # Safety
    /// The caller owns a reference to the task, and gives it up.
    #[inline]
    pub(crate) unsafe fn from_raw(task: NonNull<Task>) -> TaskRef {
        TaskRef(task)
    }

    /// # Safety
    /// Some reference to the task outlives this call.
    #[inline]
    pub(crate) unsafe fn clone_from_raw(task: NonNull<Task>) -> TaskRef {
        // SAFETY: the caller's promise.
        if unsafe { task.as_ref() }.references.fetch_add(1, Relaxed) > u32::MAX / 2 {
            process::abort();
        }
        TaskRef(task)
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> NonNull<Task> {
        self.0
    }

    #[inline]
    pub(crate) fn into_raw(self) -> NonNull<Task> {
        mem::ManuallyDrop::new(self).0
    }
}

impl Deref for TaskRef {
    type Target = Task;

    #[inline]
    fn deref(&self) -> &Task {
        // SAFETY: this reference keeps the task alive.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for TaskRef {
    #[inline]
    fn clone(&self) -> TaskRef {
        // SAFETY: `self` outlives the call.
        unsafe { TaskRef::clone_from_raw(self.0) }
    }
}

impl Drop for TaskRef {
    #[inline]
    fn drop(&mut self) {
        // The sole owner need not count: nobody is left to make another reference.
        if self.references.load(Acquire) == 1 || self.references.fetch_sub(1, Release) == 1 {
            fence(Acquire);
            // SAFETY: that was the last reference.
            unsafe { (self.methods.free)(self.0) }
        }
    }
}
