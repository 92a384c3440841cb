//! What the locks and their guards share, chiefly poisoning: a lock remembers that a thread
//! unwound while it had exclusive access.

use std::fmt::{self, Debug, DebugStruct};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};
use std::thread::panicking;

use crate::rt::cancel;

/// Without unwinding nothing is ever poisoned, and the checks compile away.
const CAN_UNWIND: bool = cfg!(panic = "unwind");

/// The exclusive guard's side: what is needed to judge an unwind.
pub(super) struct Tenure {
    began_unwinding: bool,
    /// Whether the guard has lent out `&mut T`.
    pub(super) written: bool,
}

/// Makes a guard `!Send`, as std's are.
pub(super) type NotSend = PhantomData<*const ()>;

impl Tenure {
    #[inline]
    pub(super) fn begin() -> Self {
        Self { began_unwinding: CAN_UNWIND && panicking(), written: false }
    }
}

/// Wraps `value` in an error if its lock `is_poisoned`.
#[inline]
pub(super) fn judge<T>(is_poisoned: bool, value: T) -> LockResult<T> {
    if CAN_UNWIND && is_poisoned { Err(PoisonError::new(value)) } else { Ok(value) }
}

impl Poison for AtomicBool {
    #[inline]
    fn flag(&self) -> bool {
        self.load(Relaxed)
    }

    #[inline]
    fn set_flag(&self, is_poisoned: bool) {
        self.store(is_poisoned, Relaxed);
    }
}

/// The lock's side. The lock itself orders every access that matters.
pub(super) trait Poison {
    fn flag(&self) -> bool;

    fn set_flag(&self, is_poisoned: bool);

    #[inline]
    fn is_set(&self) -> bool {
        CAN_UNWIND && self.flag()
    }

    #[inline]
    fn check<T>(&self, value: T) -> LockResult<T> {
        judge(self.flag(), value)
    }

    /// Called just before exclusive access ends.
    #[inline]
    fn end(&self, tenure: &Tenure) {
        if CAN_UNWIND && !tenure.began_unwinding && panicking() {
            self.end_by_unwinding(tenure.written);
        }
    }

    #[cold]
    fn end_by_unwinding(&self, written: bool) {
        if written || !cancel::is_unwinding() {
            self.set_flag(true);
        }
    }

    /// Finishes a lock's `Debug` text from an attempt to lock it.
    fn describe_lock(
        &self,
        mut text: DebugStruct<'_, '_>,
        attempt: TryLockResult<impl Deref<Target: Debug>>,
        if_locked: &dyn Debug,
    ) -> fmt::Result {
        match attempt {
            Ok(guard) => text.field("data", &&*guard),
            Err(TryLockError::Poisoned(error)) => text.field("data", &&*error.into_inner()),
            Err(TryLockError::WouldBlock) => text.field("data", if_locked),
        };
        text.field("poisoned", &self.is_set()).finish_non_exhaustive()
    }
}

/// Gives a lock, with its field `data` and the one that is its [`Poison`], all that takes no locking.
macro_rules! unlocked_access {
    ($lock:ident, $poison:ident) => {
        impl<T: ?Sized> $lock<T> {
            /// Whether a thread has panicked while it had exclusive access.
            #[inline]
            pub fn is_poisoned(&self) -> bool {
                self.$poison.is_set()
            }

            /// Declares the data sound again after such a panic.
            #[inline]
            pub fn clear_poison(&self) {
                self.$poison.set_flag(false);
            }

            /// Takes the data out, inside an error if the lock is poisoned.
            pub fn into_inner(self) -> std::sync::LockResult<T>
            where
                T: Sized,
            {
                self.$poison.check(self.data.into_inner())
            }

            /// Borrows the data without locking, inside an error if the lock is poisoned.
            pub fn get_mut(&mut self) -> std::sync::LockResult<&mut T> {
                self.$poison.check(self.data.get_mut())
            }
        }

        impl<T> From<T> for $lock<T> {
            fn from(t: T) -> Self {
                Self::new(t)
            }
        }

        impl<T: Default> Default for $lock<T> {
            fn default() -> Self {
                Self::new(T::default())
            }
        }
    };
}
pub(super) use unlocked_access;

/// Makes a guard print as the data behind it.
macro_rules! format_as_target {
    ($guard:ident) => {
        format_as_target!($guard, Debug);
        format_as_target!($guard, Display);
    };
    ($guard:ident, $style:ident) => {
        impl<T: ?Sized + std::fmt::$style> std::fmt::$style for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                T::fmt(self, f)
            }
        }
    };
}
pub(super) use format_as_target;
