//! Turns the virtual thread that forked into the child's own OS thread.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::arch;
use super::stack::slot::Slot;
use super::tls::block::Block;
use super::tls::layout::{self, Layout};
use crate::sys::symbol;

static SURVIVOR: AtomicUsize = AtomicUsize::new(0);

/// The address of the slot of the thread that forked this process, or zero if it has none.
pub(super) fn survivor() -> usize {
    SURVIVOR.load(Relaxed)
}

/// Called in each child of `fork`.
pub(crate) fn leave_carrier_behind() {
    let Some(layout) = layout::learnt() else { return };
    // SAFETY: the block is the caller's. In a grandchild, its carrier's is only an address.
    unsafe {
        // `Slot::current` would find none, since the kernel has already told the child what it is.
        let slot = Slot::owning(Block::current(), layout);
        SURVIVOR.store(slot.map_or(0, Slot::address), Relaxed);
        let Some(slot) = slot else { return };
        slot.block.show_to_debuggers(layout);
        move_rseq(layout, slot.carrier.get(), slot.block);
    }
}

/// The kernel would go on writing to the carrier's block, which glibc is now free to unmap.
unsafe fn move_rseq(layout: &Layout, from: Block, to: Block) {
    const UNREGISTER: c_int = 1;
    const CPU_ID_UNSET: i32 = -1;
    let Some((at, len)) = layout.rseq else { return };
    // SAFETY: `to` is a whole block. The kernel refuses unless that area is the registered one.
    unsafe {
        let call = |block: Block, flags: c_int| {
            symbol::syscall()(libc::SYS_rseq, block.at::<u8>(at), len, flags, arch::RSEQ_SIGNATURE)
                == 0
        };
        if call(from, UNREGISTER) {
            to.set_rseq_cpu(layout, CPU_ID_UNSET);
            call(to, 0);
        }
    }
}

/// Ends the thread. Like any pthread, it ends the process if it is the last.
///
/// # Safety
/// The thread's destructors have run.
pub(crate) unsafe fn end_forking_thread() -> ! {
    // SAFETY: the caller's promise.
    unsafe {
        if layout::layout().thread_count.fetch_sub(1, AcqRel) == 1 {
            libc::exit(0);
        }
        loop {
            libc::syscall(libc::SYS_exit, 0);
        }
    }
}
