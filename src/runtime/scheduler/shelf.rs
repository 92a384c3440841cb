//! Keeps the memory of threads that were joined on a carrier for the next ones spawned there.
//! Beyond its tiny cache, malloc would be a quarter of the cost of a short thread.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

const MOST_BYTES: usize = 64 << 10;

/// Blocks from the global allocator, all of one layout, each holding a link to the next.
pub(super) struct Shelf {
    top: Cell<Option<NonNull<u8>>>,
    layout: Cell<Layout>,
    bytes: Cell<usize>,
}

impl Shelf {
    pub(super) fn new() -> Shelf {
        Shelf { top: Cell::new(None), layout: Cell::new(Layout::new::<()>()), bytes: Cell::new(0) }
    }

    #[inline]
    pub(super) fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        let block = self.top.get().filter(|_| self.layout.get() == layout)?;
        // SAFETY: `put` wrote the link.
        self.top.set(unsafe { block.cast().read() });
        self.bytes.update(|bytes| bytes - layout.size());
        Some(block)
    }

    /// Says whether it kept the block.
    ///
    /// # Safety
    /// The block is the caller's, from the global allocator with `layout`, and can hold a pointer.
    #[inline]
    pub(super) unsafe fn put(&self, block: NonNull<u8>, layout: Layout) -> bool {
        let bytes = self.bytes.get() + layout.size();
        let fits = bytes <= MOST_BYTES && (self.top.get().is_none() || self.layout.get() == layout);
        if fits {
            // SAFETY: the caller's promise.
            unsafe { block.cast().write(self.top.replace(Some(block))) };
            self.layout.set(layout);
            self.bytes.set(bytes);
        }
        fits
    }

    pub(super) fn clear(&self) {
        while let Some(block) = self.take(self.layout.get()) {
            // SAFETY: the promise made to `put`.
            unsafe { alloc::dealloc(block.as_ptr(), self.layout.get()) };
        }
    }
}
