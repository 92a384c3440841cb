//! A TLS block: glibc's thread descriptor, and every module's thread-locals.

use std::ffi::c_int;
use std::{ptr, slice};

use super::layout::{Layout, Lent};
use super::{arch, os};

/// Real tids are below this (the kernel's `PID_MAX_LIMIT`), and invented ones are not.
const REAL_TIDS: usize = 1 << 22;
/// A lock word has 30 bits for its owner, which leaves this many multiples of [`REAL_TIDS`].
const TID_BANDS: usize = 255;
/// How many blocks can have distinct tids.
pub(super) const SERIALS: usize = TID_BANDS * REAL_TIDS;

/// The tid for a process's block number `serial`.
///
/// Process-shared locks tell their owners apart by tid, so it must differ between processes too.
/// Thirty bits cannot hold both numbers: the first 255 blocks of two processes never collide, and
/// any other pair does with a chance of one in a billion.
pub(super) fn invent_tid(pid: u32, serial: usize) -> c_int {
    const ODD_SCATTER: usize = 2_592_223;
    let low = (pid as usize + serial / TID_BANDS * ODD_SCATTER) % REAL_TIDS;
    ((1 + serial % TID_BANDS) * REAL_TIDS + low) as c_int
}

/// A block, named by the thread pointer that selects it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Block(pub *mut u8);

impl Block {
    #[inline(always)]
    pub fn current() -> Self {
        Self(arch::thread_pointer())
    }

    /// # Safety
    /// The block is a live thread's, of either kind.
    #[inline]
    pub unsafe fn has_invented_tid(self, layout: &Layout) -> bool {
        // SAFETY: the caller's promise.
        unsafe { *self.at::<c_int>(layout.tid) >= REAL_TIDS as c_int }
    }

    #[inline(always)]
    pub fn at<T>(self, offset: isize) -> *mut T {
        self.0.wrapping_offset(offset).cast()
    }

    /// Clears the block and gives it an identity, which is enough for it to join the roster.
    ///
    /// # Safety
    /// The block's whole extent is ours to write.
    pub unsafe fn describe(self, layout: &Layout, tid: c_int) {
        const RSEQ_CPU_ID: isize = 4;
        const RSEQ_REGISTRATION_FAILED: i32 = -2;
        // SAFETY: the caller's promise.
        unsafe {
            self.0.sub(layout.below).write_bytes(0, layout.below + layout.above);
            for &(at, value) in &layout.constants {
                self.at::<usize>(at).write(value);
            }
            self.at::<c_int>(layout.tid).write(tid);
            // A debugger would show each listed block in a core file as a thread with no registers,
            // but it skips those below the lowest priority. glibc does not consider these set.
            self.at::<c_int>(layout.policy).write(libc::SCHED_IDLE);
            self.at::<c_int>(layout.priority).write(c_int::MIN);
            if let Some(rseq) = layout.rseq {
                // The kernel does not update this area, so `sched_getcpu` must not trust it.
                self.at::<i32>(rseq + RSEQ_CPU_ID).write(RSEQ_REGISTRATION_FAILED);
            }
        }
    }

    /// Gives every thread-local its initial value. Allocates.
    ///
    /// # Safety
    /// The block is described, and either new or depopulated.
    pub unsafe fn populate(self, layout: &Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            self.allocate_locals(layout);
            for &(at, target) in &layout.self_pointers {
                self.at::<*mut u8>(at).write(self.at(target));
            }
        }
    }

    unsafe fn allocate_locals(self, layout: &Layout) {
        // SAFETY: the caller passes a described block that owns no table of modules.
        if unsafe { (layout.allocate_tls)(self.0) }.is_null() {
            os::die(format_args!("memory allocation for a thread's locals failed\n"));
        }
    }

    /// Frees what the block owns on the heap.
    ///
    /// # Safety
    /// The block is populated, and not in use.
    pub unsafe fn depopulate(self, layout: &Layout) {
        // SAFETY: the caller's promise.
        unsafe { (layout.deallocate_tls)(self.0, false) }
    }

    /// Resets the thread-locals of the modules that were loaded with the program, libc aside.
    ///
    /// # Safety
    /// The block's thread has ended, and `template` is populated and has never run.
    #[inline(always)]
    pub unsafe fn reset_from(self, template: Self, layout: &Layout) {
        for range in &layout.other_locals {
            let len = (range.end - range.start) as usize;
            // SAFETY: the caller's promise.
            unsafe {
                ptr::copy_nonoverlapping(template.at::<u8>(range.start), self.at(range.start), len)
            };
        }
    }

    /// Resets the thread-locals of every module, libc aside. Allocates, and takes a loader's lock.
    ///
    /// # Safety
    /// The block is populated, and not in use.
    pub unsafe fn reset_all(self, layout: &Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            // libc's own may point to buffers that only libc can free, so they stay for reuse.
            let libc_locals = self.at::<u8>(layout.libc_locals.start);
            let saved = slice::from_raw_parts(libc_locals, layout.libc_locals.len()).to_vec();
            self.depopulate(layout);
            self.allocate_locals(layout);
            libc_locals.copy_from_nonoverlapping(saved.as_ptr(), saved.len());
        }
    }

    /// Moves the calling OS thread from this block to `next`.
    ///
    /// # Safety
    /// This is the current block. See also [`arch::set_thread_pointer`].
    #[inline(always)]
    pub unsafe fn switch_to(self, next: Self, lent: &Lent, directly: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            let [cache, arena] = lent.malloc;
            *next.at::<usize>(cache) = *self.at(cache);
            *next.at::<usize>(arena) = *self.at(arena);
            if lent.random != 0 {
                // Moved, not copied: a forked child frees the state of each block that has one.
                *next.at::<usize>(lent.random) = self.at::<usize>(lent.random).replace(0);
            }
            arch::set_thread_pointer(next.0, directly);
        }
    }
}
