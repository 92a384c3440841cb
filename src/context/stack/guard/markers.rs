//! `MADV_GUARD_INSTALL` (Linux 6.13) costs no mapping, so every slot gets a guard for good.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::context::stack::geometry::top_len;
use crate::sys::mapping::{self, Mapping, page_size};
use crate::sys::stderr;

const MADV_GUARD_INSTALL: c_int = 102;

/// Emulators accept advice that they ignore, so this checks that the page has become unreadable.
pub fn work() -> io::Result<bool> {
    let page = Mapping::new(page_size())?;
    let start = page.range().start;
    // SAFETY: the page is ours, and only the kernel reads it.
    Ok(unsafe {
        libc::madvise(start as _, page_size(), MADV_GUARD_INSTALL) == 0
            && libc::access(start as _, libc::F_OK) != 0
            && io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
    })
}

/// Guards the slots at `starts`, and faults in their tops.
///
/// # Safety
/// The slots are vacant, and the caller's alone.
pub unsafe fn prepare(starts: &[usize], stride: usize) {
    let (page, top) = (page_size(), top_len());
    // SAFETY: the caller's promise.
    unsafe {
        if advise_all(starts, 0, page, MADV_GUARD_INSTALL) {
            advise_all(starts, stride - top, top, libc::MADV_POPULATE_WRITE);
            return;
        }
        for &start in starts {
            // Memory under `mlockall` takes no markers.
            if libc::madvise(start as _, page, MADV_GUARD_INSTALL) != 0
                && let Err(error) = mapping::protect_page(start)
            {
                stderr::die(format_args!("failed to set up a stack's guard page: {error}\n"));
            }
        }
    }
}

/// Advises the same part of many slots in one system call, where the kernel can (Linux 6.15).
unsafe fn advise_all(starts: &[usize], offset: usize, len: usize, advice: c_int) -> bool {
    const PIDFD_SELF: c_int = -10000;
    static REFUSED: AtomicBool = AtomicBool::new(false);
    if REFUSED.load(Relaxed) {
        return false;
    }
    let part = |start| libc::iovec { iov_base: (start + offset) as _, iov_len: len };
    let parts: Vec<_> = starts.iter().map(part).collect();
    // SAFETY: the caller owns the parts.
    let advised = unsafe {
        libc::syscall(libc::SYS_process_madvise, PIDFD_SELF, parts.as_ptr(), parts.len(), advice, 0)
    };
    if advised < 0 {
        REFUSED.store(true, Relaxed);
    }
    advised as usize == len * parts.len()
}
