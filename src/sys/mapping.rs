//! Anonymous memory, straight from the kernel.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{io, mem};

pub(crate) const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

pub(crate) fn page_size() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// Zeroed memory that costs nothing until it is touched.
pub(crate) struct Mapping(Range<usize>);

impl Mapping {
    pub(crate) fn new(len: usize) -> io::Result<Self> {
        Self::at(0, len, READ_WRITE)
    }

    /// Maps at `hint` if that is free, and elsewhere if not.
    pub(crate) fn at(hint: usize, len: usize, access: c_int) -> io::Result<Self> {
        // Without MAP_NORESERVE, `fork` would have to promise memory for every stack.
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: this replaces nothing.
        let start = unsafe { libc::mmap(hint as _, len, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the advice changes no contents. It fails only where there are no huge pages.
        unsafe { libc::madvise(start, len, libc::MADV_NOHUGEPAGE) };
        Ok(Self(start as usize..start as usize + len))
    }

    /// Leaves the memory mapped.
    pub(crate) fn leak(self) -> Range<usize> {
        mem::ManuallyDrop::new(self).range()
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.0.clone()
    }

    /// Unmaps all but the last `len` bytes.
    pub(crate) fn keep_last(&mut self, len: usize) {
        let start = self.0.end - len;
        if start != self.0.start {
            drop(Self(mem::replace(&mut self.0.start, start)..start));
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and whoever made pointers into it is done with them.
        unsafe { libc::munmap(self.0.start as *mut c_void, self.0.len()) };
    }
}

/// # Safety
/// `pages` are part of a [`Mapping`], and nothing uses them in a way that `access` forbids.
pub(crate) unsafe fn set_access(pages: Range<usize>, access: c_int) -> io::Result<()> {
    // SAFETY: the caller's promise.
    match unsafe { libc::mprotect(pages.start as _, pages.len(), access) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Makes any access to a page a fault. That splits its mapping, so it can fail.
///
/// # Safety
/// The page is part of a [`Mapping`], and holds nothing.
pub(crate) unsafe fn protect_page(page: usize) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { set_access(page..page + page_size(), libc::PROT_NONE) }
}
