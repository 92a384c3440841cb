//! The *dynamic thread vector*: a block's table of where each module's thread-locals are. Those of a
//! module that was loaded late are usually allocated at their first use. Only the block's own thread
//! touches the table, so it needs no lock.

use std::ffi::c_void;
use std::slice;

use crate::context::arch;

/// Has glibc allocate the thread-locals at their next use.
const UNALLOCATED: usize = usize::MAX;

#[repr(C)]
pub struct Entry {
    pub locals: usize,
    /// Null unless they are on the heap.
    pub allocation: *mut c_void,
}

impl Entry {
    /// # Safety
    /// Nothing uses the thread-locals again, and `free` is the loader's.
    pub unsafe fn free(&mut self, free: unsafe extern "C" fn(*mut c_void)) {
        if !self.allocation.is_null() {
            self.locals = UNALLOCATED;
            // SAFETY: the caller's promise.
            unsafe { free(std::mem::take(&mut self.allocation)) };
        }
    }
}

/// The entries of modules 1 and up.
///
/// # Safety
/// The block at `thread_pointer` is populated, and nothing else uses its table meanwhile.
pub unsafe fn entries<'a>(thread_pointer: *mut u8) -> &'a mut [Entry] {
    // SAFETY: the caller's promise. The length comes before entry 0, which holds a generation.
    unsafe {
        let table = *thread_pointer.add(arch::DTV).cast::<*mut Entry>();
        slice::from_raw_parts_mut(table.add(1), (*table.sub(1)).locals)
    }
}
