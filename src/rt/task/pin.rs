//! The stretches in which a virtual thread may not unmount.

use std::cell::Cell;
use std::marker::PhantomData;

use super::mount;

thread_local!(static PINS: Cell<u32> = const { Cell::new(0) });

#[inline]
pub(crate) fn is_pinned() -> bool {
    PINS.get() != 0
}

/// Whether a wait would unmount the caller, rather than put an OS thread to sleep.
#[inline]
pub(crate) fn can_unmount() -> bool {
    !is_pinned() && mount::is_mounted()
}

/// While one exists, the thread that made it does not unmount: its waits sleep in the kernel.
pub(crate) struct Pin(PhantomData<*const ()>);

impl Pin {
    #[inline]
    pub(crate) fn new() -> Pin {
        PINS.set(PINS.get() + 1);
        Pin(PhantomData)
    }
}

impl Drop for Pin {
    #[inline]
    fn drop(&mut self) {
        PINS.set(PINS.get() - 1);
    }
}

/// Runs runtime code that must not unmount, whatever the allocator or libc do inside it.
#[inline]
pub(crate) fn pinned<R>(f: impl FnOnce() -> R) -> R {
    let _pin = Pin::new();
    f()
}
