//! [`Once`]: running an initialiser exactly once.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use super::raw::once::{RawOnce, Stop};
use crate::rt::cancel;

/// Runs one initialiser, however many threads ask. Mirrors [`std::sync::Once`].
///
/// # Cancellation
///
/// The initialiser is shielded, so that cancelling the task that happens to run it neither poisons
/// the `Once` nor leaves a cancellation error as everyone's result. Callers that wait their turn
/// keep waiting. Only [`wait`](Self::wait) and [`wait_force`](Self::wait_force) unwind.
///
/// ```
/// use vstd::sync::Once;
///
/// static SET_UP: Once = Once::new();
///
/// let mut runs = 0;
/// SET_UP.call_once(|| runs += 1);
/// SET_UP.call_once(|| runs += 1);
/// assert_eq!(runs, 1);
/// ```
pub struct Once {
    raw: RawOnce,
}

/// What [`Once::call_once_force`] tells its initialiser.
pub struct OnceState {
    poisoned: bool,
    _auto_traits_of_std: PhantomData<Cell<()>>,
}

/// A [`Once`] that has not run.
#[deprecated(note = "the `Once::new()` function is now preferred")]
#[allow(clippy::declare_interior_mutable_const, reason = "std has it")]
pub const ONCE_INIT: Once = Once::new();

impl Once {
    /// Creates a `Once` that has not run.
    #[inline]
    #[must_use]
    pub const fn new() -> Once {
        Once { raw: RawOnce::new(false) }
    }

    pub(super) const fn completed() -> Once {
        Once { raw: RawOnce::new(true) }
    }

    /// Runs `f` unless an initialiser has completed, first waiting for one that is running. On
    /// return, the effects of the completed one are visible. Calling this from `f` deadlocks.
    ///
    /// # Panics
    ///
    /// If the `Once` is poisoned, which a panic in `f` causes.
    #[inline]
    #[track_caller]
    pub fn call_once<F>(&self, f: F)
    where
        F: FnOnce(),
    {
        if !self.is_completed() {
            self.initialize(false, |_| f());
        }
    }

    /// Like [`call_once`](Self::call_once), but runs `f` on a poisoned `Once` too, and cures it.
    #[inline]
    pub fn call_once_force<F>(&self, f: F)
    where
        F: FnOnce(&OnceState),
    {
        if !self.is_completed() {
            self.initialize(true, f);
        }
    }

    /// Whether an initialiser has completed.
    #[inline]
    pub fn is_completed(&self) -> bool {
        self.raw.is_complete()
    }

    /// Waits until some thread's initialiser has completed.
    ///
    /// # Panics
    ///
    /// If the `Once` is or becomes poisoned.
    #[inline]
    pub fn wait(&self) {
        if !self.is_completed() {
            report(self.raw.wait(false));
        }
    }

    /// Like [`wait`](Self::wait), but goes on waiting while the `Once` is poisoned.
    #[inline]
    pub fn wait_force(&self) {
        if !self.is_completed() {
            report(self.raw.wait(true));
        }
    }

    #[cold]
    #[track_caller]
    fn initialize(&self, despite_poison: bool, f: impl FnOnce(&OnceState)) {
        match self.raw.begin(despite_poison) {
            Ok(attempt) => {
                let poisoned = attempt.follows_a_panic;
                cancel::shield(|| f(&OnceState { poisoned, _auto_traits_of_std: PhantomData }));
                attempt.finish();
            }
            Err(stop) => report(stop),
        }
    }
}

#[track_caller]
fn report(stop: Stop) {
    match stop {
        Stop::Complete => {}
        Stop::Poisoned => panic!("Once instance has previously been poisoned"),
        Stop::Cancelled => cancel::unwind(),
    }
}

impl OnceState {
    /// Whether an earlier initialiser panicked.
    #[inline]
    pub fn is_poisoned(&self) -> bool {
        self.poisoned
    }
}

impl Default for Once {
    #[inline]
    fn default() -> Once {
        Once::new()
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}

impl fmt::Debug for OnceState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnceState").field("poisoned", &self.poisoned).finish()
    }
}
