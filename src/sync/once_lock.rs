//! [`OnceLock`]: a value behind a [`Once`].

use std::cell::UnsafeCell;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::once::Once;

/// A cell that is written once, and can be shared. Mirrors [`std::sync::OnceLock`].
///
/// ```
/// use vstd::sync::OnceLock;
///
/// static PORT: OnceLock<u16> = OnceLock::new();
///
/// assert_eq!(PORT.get_or_init(|| 8080), &8080);
/// assert_eq!(PORT.set(9090), Err(9090));
/// ```
pub struct OnceLock<T> {
    once: Once,
    /// `Some` exactly when `once` is complete. An `Option` needs no `Drop` of ours, which would
    /// forbid the dangling references that std's cell allows.
    value: UnsafeCell<Option<T>>,
}

// SAFETY: one thread may put the value in, all may read it, and another may drop it.
unsafe impl<T: Sync + Send> Sync for OnceLock<T> {}
impl<T: RefUnwindSafe + UnwindSafe> RefUnwindSafe for OnceLock<T> {}

impl<T> OnceLock<T> {
    /// Creates an empty cell.
    #[inline]
    #[must_use]
    pub const fn new() -> OnceLock<T> {
        OnceLock { once: Once::new(), value: UnsafeCell::new(None) }
    }

    /// The value, if it is there yet. Never waits.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: `once` is complete.
        self.once.is_completed().then(|| unsafe { self.completed_value() })
    }

    /// The value, if there is one, for changing.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.get_mut().as_mut()
    }

    /// Waits until some thread has filled the cell. A cancelled task unwinds.
    #[inline]
    pub fn wait(&self) -> &T {
        self.once.wait_force();
        // SAFETY: `once` is complete.
        unsafe { self.completed_value() }
    }

    /// Fills the cell, or gives `value` back if it is full. Waits for a running initialiser.
    #[inline]
    pub fn set(&self, value: T) -> Result<(), T> {
        let mut offer = Some(value);
        self.initialize(|| offer.take());
        offer.map_or(Ok(()), Err)
    }

    /// The value, made by `f` if the cell is empty. Of several callers, one runs its `f` while the
    /// others wait; if it panics, the next takes its turn. `f` is shielded from cancellation, and
    /// deadlocks if it initialises the same cell.
    #[inline]
    pub fn get_or_init<F>(&self, f: F) -> &T
    where
        F: FnOnce() -> T,
    {
        self.initialize(|| Some(f()));
        // SAFETY: `once` is complete.
        unsafe { self.completed_value() }
    }

    /// The value, if there is one.
    #[inline]
    pub fn into_inner(self) -> Option<T> {
        self.value.into_inner()
    }

    /// Empties the cell, and returns what it held.
    #[inline]
    pub fn take(&mut self) -> Option<T> {
        std::mem::take(self).into_inner()
    }

    /// Completes `once`. `make` must return `Some`.
    #[inline]
    fn initialize(&self, make: impl FnOnce() -> Option<T>) {
        self.once.call_once_force(|_| {
            let value = make();
            // SAFETY: only the running initialiser touches the value before `once` is complete.
            unsafe { self.value.get().write(value) };
        });
    }

    /// # Safety
    ///
    /// This thread has seen `once` complete.
    #[inline]
    unsafe fn completed_value(&self) -> &T {
        // SAFETY: the value is there, and changes no more while the cell is shared.
        unsafe { (*self.value.get()).as_ref().unwrap_unchecked() }
    }
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<T> for OnceLock<T> {
    fn from(value: T) -> Self {
        OnceLock { once: Once::completed(), value: UnsafeCell::new(Some(value)) }
    }
}

impl<T: Clone> Clone for OnceLock<T> {
    fn clone(&self) -> Self {
        self.get().cloned().map_or_else(Self::new, Self::from)
    }
}

impl<T: PartialEq> PartialEq for OnceLock<T> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: Eq> Eq for OnceLock<T> {}

impl<T: fmt::Debug> fmt::Debug for OnceLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe_cell(f, "OnceLock", self.get())
    }
}

/// The `Debug` text of a cell that may be empty.
pub(super) fn describe_cell(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    value: Option<&impl fmt::Debug>,
) -> fmt::Result {
    match value {
        Some(value) => f.debug_tuple(name).field(value).finish(),
        None => f.debug_tuple(name).field(&format_args!("<uninit>")).finish(),
    }
}
