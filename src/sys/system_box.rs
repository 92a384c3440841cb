//! A box that does not use the global allocator.
//!
//! std lets that allocator call `thread::current` and `park`, and never calls it once a thread's
//! handle has been destroyed. So what an OS thread gets on first use, and frees last, is kept here.

use std::alloc::{self, GlobalAlloc, Layout, System};
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

pub(crate) struct SystemBox<T: ?Sized>(NonNull<T>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: ?Sized + Send> Send for SystemBox<T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Sync> Sync for SystemBox<T> {}

/// The system's allocator takes no empty requests.
fn at_least_a_byte(layout: Layout) -> Layout {
    Layout::from_size_align(layout.size().max(1), layout.align()).expect("one byte is no overflow")
}

/// Once it holds a value with this `layout`, the memory can become a [`SystemBox`].
pub(crate) fn allocate(layout: Layout) -> NonNull<u8> {
    // SAFETY: the size is not zero.
    let memory = unsafe { System.alloc(at_least_a_byte(layout)) };
    NonNull::new(memory).unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

impl<T> SystemBox<T> {
    pub(crate) fn new(value: T) -> SystemBox<T> {
        let place = allocate(Layout::new::<T>()).cast();
        // SAFETY: the memory is fresh, and fits a `T`.
        unsafe { place.write(value) };
        SystemBox(place)
    }

    pub(crate) fn into_raw(self) -> NonNull<T> {
        std::mem::ManuallyDrop::new(self).0
    }

    /// # Safety
    /// `raw` came from `into_raw` or [`allocate`], and is converted back only once.
    pub(crate) unsafe fn from_raw(raw: NonNull<T>) -> SystemBox<T> {
        SystemBox(raw)
    }
}

impl From<&str> for SystemBox<str> {
    fn from(text: &str) -> SystemBox<str> {
        let start = allocate(Layout::for_value(text)).as_ptr();
        // SAFETY: the memory is fresh and not null, and is filled with a copy of valid text.
        unsafe {
            start.copy_from_nonoverlapping(text.as_ptr(), text.len());
            let copy = ptr::slice_from_raw_parts_mut(start, text.len());
            SystemBox(NonNull::new_unchecked(copy as *mut str))
        }
    }
}

impl<T: ?Sized> Deref for SystemBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the box owns the value.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for SystemBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the box owns the value, and is borrowed mutably.
        unsafe { self.0.as_mut() }
    }
}

impl<T: ?Sized> Drop for SystemBox<T> {
    fn drop(&mut self) {
        let layout = at_least_a_byte(Layout::for_value::<T>(self));
        // SAFETY: the box owns the value and its memory, which was allocated with this layout.
        unsafe {
            self.0.drop_in_place();
            System.dealloc(self.0.as_ptr().cast(), layout);
        }
    }
}
