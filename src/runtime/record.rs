//! What the runtime knows about one thread, and the counted reference to it.
//!
//! A spawned thread's record heads the one allocation that also holds its closure and result.

use std::num::NonZero;
use std::ops::Deref;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::{mem, process};

use super::parker::Parker;
use super::system_box::SystemBox;
use super::waker::Event;
use super::{blocker, cancel, scheduler};

#[repr(C)]
pub(crate) struct Record {
    /// First, so that a waker's pointer is also a pointer to the record.
    pub(super) parker: Parker,
    references: AtomicU32,
    pub(super) methods: &'static Methods,
    pub(super) scheduling: scheduler::ThreadState,
    /// Set once the thread's destructors have run.
    pub(crate) finished: Event,
    /// The token of `thread::park`.
    pub(crate) unparked: Event,
    pub(crate) cancel: cancel::State,
    pub(crate) id: NonZero<u64>,
    pub(crate) name: Option<SystemBox<str>>,
    /// Absent if vstd did not start the thread.
    pub(crate) spawned_at: Option<&'static Location<'static>>,
}

/// The operations that depend on what follows the record in its allocation.
pub(super) struct Methods {
    /// Runs the closure and stores its result. Called at most once, by the thread itself.
    pub(super) run: unsafe fn(NonNull<Record>),
    pub(super) free: unsafe fn(NonNull<Record>),
}

/// Takes `count` consecutive thread ids, and returns the first.
pub(super) fn take_ids(count: u64) -> NonZero<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NonZero::new(NEXT.fetch_add(count, Relaxed)).expect("thread ids outlast the machine")
}

impl Record {
    /// A record to which the caller holds `references` references.
    #[inline]
    pub(super) fn new(
        id: NonZero<u64>,
        is_virtual: bool,
        references: u32,
        methods: &'static Methods,
    ) -> Record {
        Record {
            parker: Parker::new(is_virtual),
            references: AtomicU32::new(references),
            methods,
            scheduling: scheduler::ThreadState::default(),
            finished: Event::new(),
            unparked: Event::new(),
            cancel: cancel::State::default(),
            id,
            name: None,
            spawned_at: None,
        }
    }

    /// Called once, by the thread itself, after its destructors.
    #[inline]
    pub(super) fn finish(&self) {
        self.finished.set();
        self.cancel.leave_family();
    }

    #[inline]
    pub(crate) fn is_virtual(&self) -> bool {
        self.parker.is_virtual()
    }
}

/// Keeps a [`Record`] alive.
pub(crate) struct ThreadRef(NonNull<Record>);

// SAFETY: a record's fields are immutable or atomic, but for the scheduler's, which guards its own.
// What follows the record has been dropped before the last reference frees the allocation.
unsafe impl Send for ThreadRef {}
// SAFETY: as above.
unsafe impl Sync for ThreadRef {}

impl ThreadRef {
    /// The record of an OS thread that vstd did not start.
    pub(super) fn adopted(id: Option<NonZero<u64>>, name: Option<&str>) -> ThreadRef {
        static METHODS: Methods = Methods {
            run: |_| unreachable!("an adopted thread is running already"),
            // SAFETY: the record was boxed below.
            free: |record| drop(unsafe { SystemBox::from_raw(record) }),
        };
        let id = id.unwrap_or_else(|| take_ids(1));
        let record =
            Record { name: name.map(SystemBox::from), ..Record::new(id, false, 1, &METHODS) };
        ThreadRef(SystemBox::new(record).into_raw())
    }

    /// # Safety
    /// The caller owns a reference to the record, and gives it up.
    #[inline]
    pub(super) unsafe fn from_raw(record: NonNull<Record>) -> ThreadRef {
        ThreadRef(record)
    }

    /// # Safety
    /// Some reference to the record outlives this call.
    #[inline]
    pub(super) unsafe fn clone_from_raw(record: NonNull<Record>) -> ThreadRef {
        // SAFETY: the caller's promise.
        if unsafe { record.as_ref() }.references.fetch_add(1, Relaxed) > u32::MAX / 2 {
            process::abort();
        }
        ThreadRef(record)
    }

    #[inline]
    pub(super) fn as_raw(&self) -> NonNull<Record> {
        self.0
    }

    #[inline]
    pub(super) fn into_raw(self) -> NonNull<Record> {
        mem::ManuallyDrop::new(self).0
    }

    /// Makes the thread check its deadline and its cancellation, now or before it next waits for them.
    pub(crate) fn nudge(&self) {
        // SAFETY: the verdict is this parker's, and the pointer covers the record.
        unsafe { blocker::resume(self.0.cast(), self.parker.nudge()) }
    }
}

impl Deref for ThreadRef {
    type Target = Record;

    #[inline]
    fn deref(&self) -> &Record {
        // SAFETY: this reference keeps the record alive.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for ThreadRef {
    #[inline]
    fn clone(&self) -> ThreadRef {
        // SAFETY: `self` outlives the call.
        unsafe { ThreadRef::clone_from_raw(self.0) }
    }
}

impl Drop for ThreadRef {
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
