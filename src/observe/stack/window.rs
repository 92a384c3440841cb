//! Shows a value to signal handlers, which can neither wait nor be waited for by a lock.
//!
//! | `shown` | `visitors` | The value |
//! |---|---|---|
//! | set | any | is shared with visitors |
//! | null | above 0 | may still be in use by a visitor that came earlier |
//! | null | 0 | is out of reach: a visitor counts itself before it reads the pointer |

use std::ptr;

use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sys::atomic::{AtomicPtr, AtomicUsize, const_fn, fence, let_others_run};

pub(super) struct Window<T> {
    shown: AtomicPtr<T>,
    visitors: AtomicUsize,
}

impl<T: Sync> Window<T> {
    const_fn! {
        pub(super) fn new() -> Window<T> {
            Window { shown: AtomicPtr::new(ptr::null_mut()), visitors: AtomicUsize::new(0) }
        }
    }

    /// # Safety
    /// `value` stays where it is until [`close`](Self::close) has returned.
    pub(super) unsafe fn show(&self, value: &T) {
        self.shown.store(ptr::from_ref(value).cast_mut(), Release);
    }

    pub(super) fn visit(&self, look: impl FnOnce(&T)) {
        self.visitors.fetch_add(1, Relaxed);
        fence(SeqCst);
        // SAFETY: the value stays while this visitor is counted.
        if let Some(value) = unsafe { self.shown.load(Acquire).as_ref() } {
            look(value);
        }
        self.visitors.fetch_sub(1, Release);
    }

    /// For a forked child, which has none of the visitors.
    pub(super) fn abandon(&self) {
        self.shown.store(ptr::null_mut(), Relaxed);
        self.visitors.store(0, Relaxed);
    }

    /// Returns once no visitor can reach the value.
    pub(super) fn close(&self) {
        self.shown.store(ptr::null_mut(), Relaxed);
        fence(SeqCst);
        while self.visitors.load(Acquire) != 0 {
            let_others_run();
        }
    }
}
