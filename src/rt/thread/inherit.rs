//! The values that a thread hands to the threads it spawns.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

pub(crate) type Value = Arc<dyn Any + Send + Sync>;

/// Values by key. Shared between threads, and copied by one that changes it.
#[derive(Clone, Default)]
pub(crate) struct Heritage(Arc<Vec<(usize, Value)>>);

thread_local! {
    /// Spares other threads the cost of registering a destructor for `VALUES`.
    static IN_USE: Cell<bool> = const { Cell::new(false) };
    static VALUES: RefCell<Heritage> = RefCell::default();
}

impl Heritage {
    #[inline]
    pub(crate) fn of_caller() -> Option<Heritage> {
        #[cold]
        fn share() -> Option<Heritage> {
            VALUES.try_with(|values| values.borrow().clone()).ok()
        }
        if IN_USE.get() { share() } else { None }
    }

    /// Makes these the values of the calling thread, which has just started.
    #[cold]
    pub(crate) fn adopt(self) {
        IN_USE.set(true);
        VALUES.set(self);
    }
}

pub(crate) fn get(key: usize) -> Option<Value> {
    let Heritage(values) = Heritage::of_caller()?;
    values.iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone())
}

/// Returns the former value. Does nothing once the thread's values have been destroyed.
pub(crate) fn replace(key: usize, value: Option<Value>) -> Option<Value> {
    IN_USE.set(true);
    let change = |values: &RefCell<Heritage>| {
        // No value's destructor may run under the borrow, so the old list outlives it.
        let Heritage(old) = values.borrow().clone();
        let former = get(key);
        let others = old.iter().filter(|entry| entry.0 != key).cloned();
        values.replace(Heritage(Arc::new(others.chain(value.map(|new| (key, new))).collect())));
        former
    };
    VALUES.try_with(change).ok().flatten()
}
