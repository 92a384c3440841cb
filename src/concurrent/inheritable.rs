//! Thread-locals that a spawned thread starts with.

use std::fmt;
use std::sync::Arc;

use super::scoped_value::Key;
use crate::rt::thread::inherit;

/// A thread-local that each thread spawned by vstd starts with its parent's value of.
///
/// The two share the value itself, but from then on neither sees what the other sets. Prefer a
/// [`ScopedValue`](super::ScopedValue) where the threads are subtasks: it cannot be left set.
///
/// ```
/// use vstd::concurrent::InheritableLocal;
/// use vstd::thread;
///
/// static LOCALE: InheritableLocal<&str> = InheritableLocal::new();
///
/// LOCALE.set("fr");
/// let child = thread::spawn(|| LOCALE.get());
/// LOCALE.set("de");
/// assert_eq!(child.join().unwrap().as_deref(), Some(&"fr"));
/// ```
pub struct InheritableLocal<T>(Key<T>);

impl<T: Send + Sync> InheritableLocal<T> {
    /// A local with no value on any thread, for a `static`.
    #[must_use]
    pub const fn new() -> InheritableLocal<T> {
        InheritableLocal(Key::new())
    }

    /// The calling thread's value. Late in the thread's destructors there is none.
    pub fn get(&'static self) -> Option<Arc<T>> {
        inherit::get(self.0.id())?.downcast().ok()
    }

    /// Sets the value for the calling thread, and for those that it spawns from now on.
    pub fn set(&'static self, value: T) {
        inherit::replace(self.0.id(), Some(Arc::new(value)));
    }

    /// Removes the calling thread's value, and returns it.
    pub fn take(&'static self) -> Option<Arc<T>> {
        inherit::replace(self.0.id(), None)?.downcast().ok()
    }
}

impl<T: Send + Sync> Default for InheritableLocal<T> {
    fn default() -> Self {
        InheritableLocal::new()
    }
}

impl<T> fmt::Debug for InheritableLocal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InheritableLocal").finish_non_exhaustive()
    }
}
