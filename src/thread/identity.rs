//! Handles and ids.

use std::num::NonZero;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::{fmt, ptr};

use crate::rt::current;
use crate::rt::thread::record::ThreadRef;

/// Identifies a thread. No two threads of a process ever have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(pub(crate) NonZero<u64>);

/// A handle to a thread of either kind, from [`current`] or [`JoinHandle::thread`].
///
/// [`JoinHandle::thread`]: super::JoinHandle::thread
#[derive(Clone)]
#[repr(transparent)]
pub struct Thread(pub(crate) ThreadRef);

impl UnwindSafe for Thread {}
impl RefUnwindSafe for Thread {}

impl Thread {
    pub(crate) fn from_ref(thread: &ThreadRef) -> &Thread {
        // SAFETY: `Thread` is a transparent wrapper.
        unsafe { &*ptr::from_ref(thread).cast() }
    }

    /// Ends the thread's current [`park`](super::park), or else its next one.
    #[inline]
    pub fn unpark(&self) {
        self.0.unparked.set();
    }

    /// The thread's id.
    #[must_use]
    pub fn id(&self) -> ThreadId {
        ThreadId(self.0.id)
    }

    /// The thread's name, if it was given one.
    #[must_use]
    pub fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// Whether this is a virtual thread, and has not been [bound](super::bind). std has no such method.
    #[must_use]
    pub fn is_virtual(&self) -> bool {
        self.0.is_virtual()
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread")
            .field("id", &self.id())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

/// A handle to the calling thread.
#[must_use]
#[inline]
pub fn current() -> Thread {
    Thread(current::thread())
}

/// Whether the calling thread is virtual, and has not been [bound](super::bind). std has no such function.
///
/// ```
/// assert!(!vstd::thread::is_virtual()); // `main` is an OS thread
/// ```
#[must_use]
#[inline]
pub fn is_virtual() -> bool {
    current::is_virtual()
}
