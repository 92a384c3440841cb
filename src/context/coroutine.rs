//! A virtual thread's side of the switch: its first frame, suspending, and its end.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::arch::{Modes, Saved};
use super::stack::slot::{Entry, Slot};
use super::tls::{destructors, layout, robust};
use super::{arch, signal_stack};

/// The message with which a thread leaves its carrier for the last time.
pub(super) const ENDED: usize = usize::MAX;

thread_local! {
    /// The way back to whichever carrier resumed this virtual thread.
    static OTHER_STACK: Cell<*mut usize> = const { Cell::new(ptr::null_mut()) };
}

/// A virtual thread's stack and thread-locals. Dropping it leaks them.
pub(crate) struct Context(pub(super) Slot);

impl Context {
    /// A context that will call `entry` with `argument` and its first message, under `modes`.
    ///
    /// # Safety
    /// The slot is the caller's, and its previous thread, if any, has ended.
    #[inline(always)]
    pub(super) unsafe fn in_slot(
        slot: Slot,
        modes: Modes,
        entry: Entry,
        argument: *const (),
    ) -> Self {
        slot.name[1].store(0, Relaxed);
        let first = slot.address() - size_of::<Saved>();
        // SAFETY: the caller's promise.
        unsafe { ptr::with_exposed_provenance_mut::<Saved>(first).write(Saved::first(run_thread)) };
        slot.modes.set(modes);
        slot.other_stack.set(first);
        slot.entry.set(Some(entry));
        slot.argument.store(argument.cast_mut(), Release);
        Self(slot)
    }
}

/// The first frame of a virtual thread.
unsafe extern "C" fn run_thread(message: usize, other_stack: *mut usize) -> ! {
    OTHER_STACK.set(other_stack);
    destructors::begin_thread();
    // SAFETY: `resume` passed this field of the header, in which `bind` had set the entry.
    unsafe {
        let slot = Slot::with_other_stack(other_stack);
        slot.entry.get().unwrap_unchecked()(slot.argument.load(Relaxed), message);
        // Even freeing memory after the thread's own call can make an allocator set a key again.
        destructors::run_destructors();
        // The thread has done this too, but those last destructors may have left more.
        detach_from_kernel();
        destructors::end_thread();
        arch::switch::<false>(ENDED, other_stack);
    }
    unreachable!("a thread was resumed after its end")
}

/// Does for the calling virtual thread what the kernel does for a pthread, before a join can return.
#[inline]
pub(crate) fn detach_from_kernel() {
    if signal_stack::has_own() {
        signal_stack::give_up_own();
    }
    robust::abandon_mutexes();
}

/// Returns `message` from `Host::resume`, and returns the message of the next call to it.
///
/// # Safety
/// Called on a virtual thread that a carrier has mounted. `message` is not `usize::MAX`.
#[inline(always)]
pub(crate) unsafe fn suspend(message: usize) -> usize {
    #[cold]
    #[inline(never)]
    unsafe fn with_signal_stack(message: usize) -> usize {
        // SAFETY: as below.
        signal_stack::carry_over(|| unsafe { arch::switch::<false>(message, OTHER_STACK.get()) })
    }

    // SAFETY: the carrier left its stack pointer there as it resumed the caller.
    unsafe {
        if signal_stack::has_own() {
            return with_signal_stack(message);
        }
        arch::switch::<false>(message, OTHER_STACK.get())
    }
}

/// Calls `body` under the carrier's own thread-locals, or just calls it on a platform thread.
///
/// # Safety
/// `body` does not suspend. If it unwinds, the process aborts.
#[inline]
pub(crate) unsafe fn as_carrier<R>(body: impl FnOnce() -> R) -> R {
    /// Keeps the addresses of the two threads' locals apart.
    #[inline(never)]
    extern "C" fn call<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    let Some((layout, slot)) = layout::learnt().and_then(|l| Some((l, Slot::current(l)?))) else {
        return call(body);
    };
    let (block, carrier) = (slot.block, slot.carrier.get());
    // SAFETY: the carrier's block is idle while it has ours mounted, and we return to ours.
    unsafe {
        block.switch_to(carrier, &layout.lent, layout.sets_directly);
        let result = call(body);
        carrier.switch_to(block, &layout.lent, layout.sets_directly);
        result
    }
}
