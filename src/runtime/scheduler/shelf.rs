//! Keeps the memory of threads that were joined on a carrier for the next ones spawned there.
//! Beyond its tiny cache, malloc would be a quarter of the cost of a short thread.

use std::alloc::{self, Layout};
use std::array;
use std::cell::Cell;
use std::ptr::NonNull;

use crate::runtime::pinned;

/// A thread's layout depends on its closure, and few layouts are in much use at once.
const PILES: usize = 4;
const BYTES_IN_A_PILE: usize = 64 << 10;

pub(super) struct Shelf([Pile; PILES]);

/// Blocks from the global allocator, all of one layout, each holding a link to the next.
struct Pile {
    top: Cell<Option<NonNull<u8>>>,
    layout: Cell<Layout>,
    bytes: Cell<usize>,
}

impl Shelf {
    pub(super) fn new() -> Shelf {
        let layout = Layout::new::<()>();
        Shelf(array::from_fn(|_| Pile { top: None.into(), layout: layout.into(), bytes: 0.into() }))
    }

    #[inline]
    fn pile_for(&self, layout: Layout) -> &Pile {
        &self.0[layout.size() / size_of::<usize>() % PILES]
    }

    #[inline]
    pub(super) fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        Some(self.pile_for(layout)).filter(|pile| pile.layout.get() == layout)?.pop()
    }

    /// Says whether it kept the block. That displaces any of another layout.
    ///
    /// # Safety
    /// The block is the caller's, from the global allocator with `layout`, and can hold a pointer.
    #[inline]
    pub(super) unsafe fn put(&self, block: NonNull<u8>, layout: Layout) -> bool {
        let pile = self.pile_for(layout);
        if pile.layout.get() != layout {
            pile.clear();
            pile.layout.set(layout);
        }
        let bytes = pile.bytes.get() + layout.size();
        if bytes <= BYTES_IN_A_PILE {
            // SAFETY: the caller's promise.
            unsafe { block.cast().write(pile.top.replace(Some(block))) };
            pile.bytes.set(bytes);
        }
        bytes <= BYTES_IN_A_PILE
    }

    pub(super) fn clear(&self) {
        self.0.iter().for_each(Pile::clear);
    }
}

impl Pile {
    #[inline]
    fn pop(&self) -> Option<NonNull<u8>> {
        let block = self.top.get()?;
        // SAFETY: `put` wrote the link.
        self.top.set(unsafe { block.cast().read() });
        self.bytes.update(|bytes| bytes - self.layout.get().size());
        Some(block)
    }

    /// The caller stays on this carrier, even if the allocator waits.
    #[cold]
    fn clear(&self) {
        while let Some(block) = self.pop() {
            // SAFETY: the promise made to `put`.
            pinned(|| unsafe { alloc::dealloc(block.as_ptr(), self.layout.get()) });
        }
    }
}
