//! A TLS block: glibc's thread descriptor, and every module's thread-locals.

use std::ffi::c_int;
use std::ops::Range;
use std::{ptr, slice};

use super::layout::{Layout, Lent};
use super::tid;
use crate::context::arch;
use crate::sys::{stderr, symbol};

/// A priority that no real thread has.
const HIDDEN: c_int = c_int::MIN;

/// A block, named by the thread pointer that selects it.
#[derive(Clone, Copy, PartialEq)]
pub struct Block(pub *mut u8);

impl Block {
    #[inline(always)]
    pub fn current() -> Self {
        Self(arch::thread_pointer())
    }

    /// Whether this copy of the crate built the block.
    ///
    /// # Safety
    /// The block is a live thread's, of either kind.
    #[inline]
    pub unsafe fn is_ours(self, layout: &Layout) -> bool {
        // SAFETY: the caller's promise.
        unsafe { *self.at::<usize>(layout.start_routine) == layout.root }
    }

    /// Gives the block's next thread an id of its own.
    ///
    /// # Safety
    /// The block is described, and its thread has ended.
    #[inline(always)]
    pub unsafe fn renew_tid(self, layout: &Layout) {
        // SAFETY: the caller's promise.
        unsafe { *self.at::<c_int>(layout.tid) = tid::after(*self.at(layout.tid)) };
    }

    #[inline(always)]
    pub fn at<T>(self, offset: isize) -> *mut T {
        self.0.wrapping_offset(offset).cast()
    }

    /// Clears the block and gives it an identity, which is enough for it to join the list of threads.
    ///
    /// # Safety
    /// The block's whole extent is ours to write. `stack` is its slot, or empty if it never runs.
    pub unsafe fn describe(self, layout: &Layout, stack: Range<usize>) {
        const RSEQ_REGISTRATION_FAILED: i32 = -2;
        // SAFETY: the caller's promise.
        unsafe {
            self.0.sub(layout.below).write_bytes(0, layout.below + layout.above);
            for &(at, value) in &layout.constants {
                self.at::<usize>(at).write(value);
            }
            self.at::<c_int>(layout.tid).write(tid::take_run());
            self.at::<usize>(layout.start_routine).write(layout.root);
            // glibc sizes `alloca` by these, and `longjmp` tells frames apart.
            self.at::<[usize; 2]>(layout.stack).write([stack.start, stack.len()]);
            // glibc's `pthread_create` can copy these markers, so every caller has to reach ours first.
            if symbol::are_ours_first() {
                // A debugger would show each listed block in a core file as a thread with no registers,
                // but it skips those below the lowest priority. glibc does not consider these set.
                self.at::<c_int>(layout.policy).write(libc::SCHED_IDLE);
                self.at::<c_int>(layout.priority).write(HIDDEN);
            }
            // The kernel does not update this area, so `sched_getcpu` must not trust it.
            self.set_rseq_cpu(layout, RSEQ_REGISTRATION_FAILED);
        }
    }

    /// # Safety
    /// The block is the calling thread's.
    pub unsafe fn show_to_debuggers(self, layout: &Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if *self.at::<c_int>(layout.priority) == HIDDEN {
                self.at::<c_int>(layout.policy).write(libc::SCHED_OTHER);
                self.at::<c_int>(layout.priority).write(0);
            }
        }
    }

    /// # Safety
    /// The block is ours to write, and its area is not registered.
    pub unsafe fn set_rseq_cpu(self, layout: &Layout, cpu: i32) {
        const CPU_ID: isize = 4;
        if let Some((rseq, _)) = layout.rseq {
            // SAFETY: the caller's promise.
            unsafe { self.at::<i32>(rseq + CPU_ID).write(cpu) };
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
            stderr::die(format_args!("memory allocation for a thread's locals failed\n"));
        }
    }

    /// Frees what the block owns elsewhere.
    ///
    /// # Safety
    /// The block is populated, and is not used again.
    pub unsafe fn dismantle(self, layout: &Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            self.depopulate(layout);
            tid::free_run(*self.at(layout.tid));
        }
    }

    /// Frees what the block owns on the heap.
    ///
    /// # Safety
    /// The block is populated, and not in use.
    unsafe fn depopulate(self, layout: &Layout) {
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
            (*next.at::<usize>(cache), *next.at::<usize>(arena)) =
                (*self.at(cache), *self.at(arena));
            if lent.random != 0 {
                // Moved, not copied: a forked child frees the state of each block that has one.
                *next.at::<usize>(lent.random) = self.at::<usize>(lent.random).replace(0);
            }
            arch::set_thread_pointer(next.0, directly);
        }
    }
}
