//! Values that are bound for the length of a call.
//!
//! A thread's bindings form a list through its stack. A subtask's list continues into the stack of
//! its scope's owner, which cannot return past them while the subtask runs.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU8;
use std::{fmt, iter, ptr};

/// The identity of a `static`: its address. The atomic gives it one of its own, and keeps a
/// `const` from being borrowed for `'static`.
pub(super) struct Key<T: ?Sized>(AtomicU8, PhantomData<fn(&T) -> &T>);

impl<T: ?Sized> Key<T> {
    pub(super) const fn new() -> Key<T> {
        Key(AtomicU8::new(0), PhantomData)
    }

    pub(super) fn id(&'static self) -> usize {
        self.0.as_ptr().addr()
    }
}

struct Binding {
    key: usize,
    /// Points to a `&T`, where `T` is the key's type.
    value: *const (),
    outer: Bindings,
}

/// A binding, and all that were in force when it was made.
#[derive(Clone, Copy)]
pub(super) struct Bindings(*const Binding);

// SAFETY: bindings never change, and lead only to values that are `Sync`.
unsafe impl Send for Bindings {}
// SAFETY: as above.
unsafe impl Sync for Bindings {}

thread_local!(static IN_FORCE: Cell<Bindings> = const { Cell::new(Bindings(ptr::null())) });

impl Bindings {
    pub(super) fn current() -> Bindings {
        IN_FORCE.get()
    }

    /// # Safety
    /// The calls to `bind` that made these bindings must outlast this call.
    #[inline]
    pub(super) unsafe fn apply<R>(self, f: impl FnOnce() -> R) -> R {
        struct Restore(Bindings);

        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                IN_FORCE.set(self.0);
            }
        }

        let _outer = Restore(IN_FORCE.replace(self));
        f()
    }
}

/// An immutable value that a call, and all that it calls, can read without a parameter.
///
/// Subtasks see, without a copy, the bindings that were in force when their scope was opened.
/// Other threads see none.
///
/// ```
/// use vstd::concurrent::{self, ScopedValue, TaskError};
///
/// static USER: ScopedValue<str> = ScopedValue::new();
///
/// let length = USER.bind("ada", || {
///     USER.bind("root", || USER.with(|user| assert_eq!(user, "root")));
///     concurrent::scope(|scope| scope.fork(|| Ok::<_, TaskError>(USER.with(str::len))).join())
/// });
/// assert_eq!(length.unwrap(), 3);
/// assert!(!USER.is_bound());
/// ```
///
/// A reference cannot outlive the read, the value must be `Sync`, and the key must be a `static`:
///
/// ```compile_fail,E0521
/// # use vstd::concurrent::ScopedValue;
/// static USER: ScopedValue<str> = ScopedValue::new();
/// let mut escaped = "";
/// USER.with(|user| escaped = user);
/// ```
/// ```compile_fail,E0599
/// # use vstd::{cell::Cell, concurrent::ScopedValue};
/// static COUNT: ScopedValue<Cell<u32>> = ScopedValue::new();
/// COUNT.bind(&Cell::new(0), || ());
/// ```
/// ```compile_fail,E0716
/// # use vstd::concurrent::ScopedValue;
/// const USER: ScopedValue<str> = ScopedValue::new();
/// USER.bind("ada", || ());
/// ```
pub struct ScopedValue<T: ?Sized>(Key<T>);

impl<T: ?Sized> ScopedValue<T> {
    /// A value that is not bound, for a `static`.
    #[must_use]
    pub const fn new() -> ScopedValue<T> {
        ScopedValue(Key::new())
    }
}

impl<T: ?Sized + Sync> ScopedValue<T> {
    /// Runs `f` with this bound to `value`, which hides any earlier binding meanwhile.
    pub fn bind<R>(&'static self, value: &T, f: impl FnOnce() -> R) -> R {
        let value = (&raw const value).cast();
        let binding = Binding { key: self.0.id(), value, outer: Bindings::current() };
        // SAFETY: this binding outlasts the call, and the outer ones were in force around it.
        unsafe { Bindings(&raw const binding).apply(f) }
    }

    /// Calls `f` with the value, if there is one.
    pub fn try_with<R>(&'static self, f: impl FnOnce(&T) -> R) -> Option<R> {
        // SAFETY: the bindings in force outlast this call.
        let follow = |bindings: Bindings| unsafe { bindings.0.as_ref() };
        let binding =
            iter::successors(follow(Bindings::current()), |binding| follow(binding.outer))
                .find(|binding| binding.key == self.0.id())?;
        // SAFETY: only `bind` on this same key made the binding, from a `&T` that outlasts it.
        Some(f(unsafe { *binding.value.cast::<&T>() }))
    }

    /// Calls `f` with the value.
    ///
    /// # Panics
    /// Panics if it is not bound.
    #[track_caller]
    pub fn with<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        self.try_with(f).expect("the scoped value is not bound here")
    }

    /// A clone of the value, if there is one.
    pub fn get(&'static self) -> Option<T>
    where
        T: Clone,
    {
        self.try_with(T::clone)
    }

    /// Whether there is a value.
    pub fn is_bound(&'static self) -> bool {
        self.try_with(|_| ()).is_some()
    }
}

impl<T: ?Sized> Default for ScopedValue<T> {
    fn default() -> Self {
        ScopedValue::new()
    }
}

impl<T: ?Sized> fmt::Debug for ScopedValue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedValue").finish_non_exhaustive()
    }
}
