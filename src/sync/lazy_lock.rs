//! [`LazyLock`]: a value that makes itself on first use.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::{fmt, hint, mem};

use super::once::Once;
use super::once_lock::describe_cell;

/// A value that is made on first use, and can be shared. Mirrors [`std::sync::LazyLock`].
///
/// If the initialiser panics, so does every later use. It is shielded from cancellation.
///
/// ```
/// use vstd::sync::LazyLock;
///
/// static SQUARES: LazyLock<Vec<u32>> = LazyLock::new(|| (0..10).map(|n| n * n).collect());
///
/// assert_eq!(SQUARES[7], 49);
/// ```
pub struct LazyLock<T, F = fn() -> T> {
    once: Once,
    /// `Ready` exactly when `once` is complete.
    stage: UnsafeCell<Stage<T, F>>,
}

enum Stage<T, F> {
    Pending(F),
    /// The initialiser is running, or has panicked.
    Taken,
    Ready(T),
}

// SAFETY: any thread may run `F` and so make the value, which all may read. `F` is never shared.
unsafe impl<T: Sync + Send, F: Send> Sync for LazyLock<T, F> {}
impl<T: RefUnwindSafe + UnwindSafe, F: UnwindSafe> RefUnwindSafe for LazyLock<T, F> {}

impl<T, F: FnOnce() -> T> LazyLock<T, F> {
    /// Creates a value that `f` will make.
    #[inline]
    pub const fn new(f: F) -> LazyLock<T, F> {
        LazyLock { once: Once::new(), stage: UnsafeCell::new(Stage::Pending(f)) }
    }

    /// The value, made now if need be. Waits if another thread is making it.
    #[inline]
    pub fn force(this: &LazyLock<T, F>) -> &T {
        this.once.call_once_force(|_| {
            // SAFETY: only the running initialiser touches the stage before `once` is complete.
            let stage = unsafe { &mut *this.stage.get() };
            let Stage::Pending(make) = mem::replace(stage, Stage::Taken) else {
                panic!("LazyLock instance has previously been poisoned");
            };
            let value = make();
            // SAFETY: as above.
            unsafe { this.stage.get().write(Stage::Ready(value)) };
        });
        // SAFETY: `once` is complete.
        unsafe { this.completed_value() }
    }

    /// The value, made now if need be, for changing.
    #[inline]
    pub fn force_mut(this: &mut LazyLock<T, F>) -> &mut T {
        Self::force(this);
        Self::get_mut(this).expect("just forced")
    }
}

impl<T, F> LazyLock<T, F> {
    /// The value, if it has been made. Never waits.
    #[inline]
    pub fn get(this: &LazyLock<T, F>) -> Option<&T> {
        // SAFETY: `once` is complete.
        this.once.is_completed().then(|| unsafe { this.completed_value() })
    }

    /// The value, if it has been made, for changing.
    #[inline]
    pub fn get_mut(this: &mut LazyLock<T, F>) -> Option<&mut T> {
        match this.stage.get_mut() {
            Stage::Ready(value) => Some(value),
            Stage::Pending(_) | Stage::Taken => None,
        }
    }

    /// # Safety
    ///
    /// This thread has seen `once` complete.
    #[inline]
    unsafe fn completed_value(&self) -> &T {
        // SAFETY: the stage is `Ready`, and changes no more while it is shared.
        unsafe {
            let Stage::Ready(value) = &*self.stage.get() else { hint::unreachable_unchecked() };
            value
        }
    }
}

impl<T, F: FnOnce() -> T> Deref for LazyLock<T, F> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        Self::force(self)
    }
}

impl<T, F: FnOnce() -> T> DerefMut for LazyLock<T, F> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        Self::force_mut(self)
    }
}

impl<T: Default> Default for LazyLock<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T, F> From<T> for LazyLock<T, F> {
    /// Wraps a value that is already made, so no initialiser ever runs.
    #[inline]
    fn from(value: T) -> Self {
        LazyLock { once: Once::completed(), stage: UnsafeCell::new(Stage::Ready(value)) }
    }
}

impl<T: fmt::Debug, F> fmt::Debug for LazyLock<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe_cell(f, "LazyLock", Self::get(self))
    }
}
