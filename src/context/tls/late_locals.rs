//! Resets the thread-locals of modules that were loaded with `dlopen`, without the loader's lock.
//!
//! Those on the heap are freed. The others lie in the block's *surplus*, which the loader fills from
//! the thread pointer outwards, and they are copied from the template. But a `dlopen` may be writing
//! to the surplus of every block just then, and a stale copy would undo its work. So only the
//! *settled* part is copied: as far out as the loader has been seen to initialise, under its lock.
//! The loader reuses that part only after a `dlclose`, which changes the generation.
//!
//! | After the copy | Then |
//! |---|---|
//! | the generation is the same, and the whole surplus is like the template's | done |
//! | the thread has written further out | the loader resets the block, and that much is settled |
//! | the generation has changed | the loader resets the block, and nothing is settled |

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use super::block::Block;
use super::dtv;
use super::layout::Layout;

/// What one carrier knows of the surplus.
#[derive(Default)]
pub struct LateLocals {
    generation: Cell<usize>,
    /// In bytes, from the end that is nearer to the thread pointer.
    settled: Cell<usize>,
}

impl LateLocals {
    /// Frees memory, so it runs under the carrier's own block.
    ///
    /// # Safety
    /// `block` is populated, unmounted and the caller's. `template` is listed and has never run.
    pub unsafe fn reset(&self, block: Block, template: Block, layout: &Layout) {
        let surplus = Surplus { block, template, offsets: layout.surplus.clone() };
        let generation = layout.generation.now();
        if self.generation.replace(generation) != generation {
            self.settled.set(0);
        }
        // SAFETY: the caller's promise.
        unsafe {
            dtv::entries(block.0).iter_mut().for_each(|entry| entry.free(layout.free_locals));
            if self.settled.get() > 0 {
                surplus.copy(self.settled.get());
                fence(SeqCst);
            }
            if !surplus.is_fresh() || layout.generation.now() != generation {
                self.reset_under_lock(&surplus, layout);
            }
        }
    }

    #[cold]
    unsafe fn reset_under_lock(&self, surplus: &Surplus, layout: &Layout) {
        // SAFETY: as for `reset`. The loader has the last word on each module that is loaded.
        unsafe {
            let written = surplus.written();
            surplus.block.reset_all(layout);
            if surplus.written() < written {
                self.settled.update(|settled| settled.max(written));
            }
            if !surplus.is_fresh() {
                // What a module that has been unloaded left behind.
                surplus.copy(surplus.offsets.len());
                surplus.block.reset_all(layout);
            }
        }
    }
}

/// The surplus of a block and of the template. The loader may write to either at any time, so no
/// reference is made to them.
struct Surplus {
    block: Block,
    template: Block,
    offsets: Range<isize>,
}

impl Surplus {
    /// The offset of the `len` bytes that are nearest to the thread pointer.
    fn nearest(&self, len: usize) -> isize {
        if self.offsets.start < 0 { self.offsets.end - len as isize } else { self.offsets.start }
    }

    unsafe fn copy(&self, len: usize) {
        let at = self.nearest(len);
        // SAFETY: the caller passes at most the surplus's length.
        unsafe { libc::memcpy(self.block.at(at), self.template.at(at), len) };
    }

    unsafe fn is_fresh(&self) -> bool {
        let at = self.offsets.start;
        // SAFETY: both blocks have a surplus.
        unsafe { libc::memcmp(self.block.at(at), self.template.at(at), self.offsets.len()) == 0 }
    }

    /// The fewest of the nearest bytes that hold every difference.
    unsafe fn written(&self) -> usize {
        let differs = |&len: &usize| {
            let at = self.nearest(len) + if self.offsets.start < 0 { 0 } else { len as isize - 1 };
            // SAFETY: the offset is in the surplus.
            unsafe {
                self.block.at::<u8>(at).read_volatile()
                    != self.template.at::<u8>(at).read_volatile()
            }
        };
        (1..=self.offsets.len()).rev().find(differs).unwrap_or(0)
    }
}
