//! Keeps the memory of threads that were joined on a carrier for the next ones spawned there.
//! Beyond its tiny cache, malloc would be a quarter of the cost of a short thread.

use std::alloc::{self, Layout};
use std::array;
use std::cell::Cell;
use std::ptr::NonNull;

use crate::rt::task::pin::pinned;
use crate::rt::tuning::{BYTES_IN_A_FREE_LIST, FREE_LISTS};

pub(crate) struct FreeLists([List; FREE_LISTS]);

/// Blocks from the global allocator, all of one layout, each holding a link to the next.
struct List {
    top: Cell<Option<NonNull<u8>>>,
    layout: Cell<Layout>,
    bytes: Cell<usize>,
}

impl FreeLists {
    pub(crate) fn new() -> FreeLists {
        let layout = Layout::new::<()>();
        FreeLists(array::from_fn(|_| List {
            top: None.into(),
            layout: layout.into(),
            bytes: 0.into(),
        }))
    }

    #[inline]
    fn list_for(&self, layout: Layout) -> &List {
        &self.0[layout.size() / size_of::<usize>() % FREE_LISTS]
    }

    #[inline]
    pub(crate) fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        Some(self.list_for(layout)).filter(|list| list.layout.get() == layout)?.pop()
    }

    /// Says whether it kept the block. That displaces any of another layout.
    ///
    /// # Safety
    /// The block is the caller's, from the global allocator with `layout`, and can hold a pointer.
    #[inline]
    pub(crate) unsafe fn put(&self, block: NonNull<u8>, layout: Layout) -> bool {
        let list = self.list_for(layout);
        if list.layout.get() != layout {
            list.clear();
            list.layout.set(layout);
        }
        let bytes = list.bytes.get() + layout.size();
        if bytes <= BYTES_IN_A_FREE_LIST {
            // SAFETY: the caller's promise.
            unsafe { block.cast().write(list.top.replace(Some(block))) };
            list.bytes.set(bytes);
        }
        bytes <= BYTES_IN_A_FREE_LIST
    }

    pub(crate) fn clear(&self) {
        self.0.iter().for_each(List::clear);
    }
}

impl List {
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
