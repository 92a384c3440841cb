//! Everything in [`std::alloc`], and [`PerCarrier`].

pub use std::alloc::*;

#[cfg(virtual_threads)]
use crate::context::as_carrier;

/// Makes an allocator keep its caches for each carrier, not for each virtual thread.
///
/// Allocators such as mimalloc and jemalloc give every thread a cache of tens of kilobytes. They
/// are correct on virtual threads as they are, but a million caches are too many. Wrapped in this,
/// they see only OS threads. The system allocator needs no wrapping.
///
/// Each call from a virtual thread sets the thread pointer twice. The inner allocator's
/// thread-locals are the carrier's, so it cannot tell one virtual thread from another.
///
/// ```
/// use vstd::alloc::{PerCarrier, System};
///
/// #[global_allocator]
/// static ALLOCATOR: PerCarrier<System> = PerCarrier::new(System); // or `mimalloc::MiMalloc`
///
/// assert_eq!(vstd::thread::spawn(|| vec![1, 2, 3]).join().unwrap(), [1, 2, 3]);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct PerCarrier<A>(pub A);

impl<A> PerCarrier<A> {
    /// Wraps `allocator`.
    pub const fn new(allocator: A) -> Self {
        Self(allocator)
    }
}

#[cfg(not(virtual_threads))]
unsafe fn as_carrier<R>(body: impl FnOnce() -> R) -> R {
    body()
}

// SAFETY: each call goes to `A` unchanged. It cannot unmount, because under the carrier's
// thread-locals it is on a platform thread as far as any code can tell.
unsafe impl<A: GlobalAlloc> GlobalAlloc for PerCarrier<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe { as_carrier(|| self.0.alloc(layout)) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe { as_carrier(|| self.0.alloc_zeroed(layout)) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: see above.
        unsafe { as_carrier(|| self.0.realloc(pointer, layout, new_size)) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe { as_carrier(|| self.0.dealloc(pointer, layout)) }
    }
}
