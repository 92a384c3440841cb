//! Robust mutexes. The kernel walks only the list of an OS thread that ends.

use std::mem;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::block::Block;
use super::layout::layout;

/// The kernel's `struct robust_list_head`.
#[repr(C)]
struct RobustHead {
    first: usize,
    futex_offset: isize,
}

/// Marks each robust mutex that the calling thread holds as having a dead owner.
#[inline]
pub(crate) fn abandon_mutexes() {
    let Some(head) = layout().robust_head else { return };
    let head = Block::current().at::<RobustHead>(head);
    // SAFETY: this is the calling thread's own list.
    unsafe {
        if (*head).first != head as usize {
            abandon_each(head);
        }
    }
}

#[cold]
unsafe fn abandon_each(head: *mut RobustHead) {
    const WAITERS: u32 = 1 << 31;
    const OWNER_DIED: u32 = 1 << 30;
    const INHERITS_PRIORITY: usize = 1;
    // SAFETY: each entry is inside a mutex that this thread holds, until its word is changed.
    unsafe {
        let mut next = mem::replace(&mut (*head).first, head as usize);
        while next & !INHERITS_PRIORITY != head as usize {
            let (link, entry) = (next, next & !INHERITS_PRIORITY);
            let word = entry.wrapping_add_signed((*head).futex_offset) as *mut u32;
            next = *(entry as *const usize);
            // The waiters of such a mutex are the kernel's to serve, when the OS thread exits.
            let is_kernels = |old: u32| link & INHERITS_PRIORITY != 0 && old & WAITERS != 0;
            let abandoned = |old| (!is_kernels(old)).then_some(old & WAITERS | OWNER_DIED);
            match AtomicU32::from_ptr(word).try_update(Release, Relaxed, abandoned) {
                Ok(old) if old & WAITERS != 0 => {
                    libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, 1);
                }
                Ok(_) => {}
                Err(_) => *(entry as *mut usize) = mem::replace(&mut (*head).first, link),
            }
        }
    }
}
