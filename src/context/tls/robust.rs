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

/// Marks each robust mutex that the calling virtual thread holds as having a dead owner.
#[inline]
pub fn abandon_mutexes() {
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
        let mut entry = mem::replace(&mut (*head).first, head as usize) & !INHERITS_PRIORITY;
        while entry != head as usize {
            let word = entry.wrapping_add_signed((*head).futex_offset) as *mut u32;
            entry = *(entry as *const usize) & !INHERITS_PRIORITY;
            let old = AtomicU32::from_ptr(word)
                .update(Release, Relaxed, |old| old & WAITERS | OWNER_DIED);
            if old & WAITERS != 0 {
                libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, 1);
            }
        }
    }
}
