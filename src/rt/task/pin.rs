//! The stretches in which a virtual thread may not unmount.

use std::cell::Cell;
use std::hint;
use std::marker::PhantomData;

use super::mount;
use crate::sys::fork;

thread_local!(static PINS: Cell<u32> = const { Cell::new(0) });

/// The bit of `PINS` that a [`Guest`] sets.
const HAS_GUEST: u32 = 1 << 31;

/// Code that runs on top of a thread's own, and may never return to it.
#[derive(Clone, Copy)]
#[cfg_attr(not(intercept), allow(dead_code))]
pub(crate) enum Guest {
    /// A signal handler, whose frames are below this address. It has interrupted code that may be
    /// anywhere, and the kernel expects it to return on the same OS thread.
    Handler(usize),
    /// The child of this process's `vfork`, which would go on to run other threads.
    ChildOf(u32),
}

thread_local!(static GUEST: Cell<Option<Guest>> = const { Cell::new(None) });

/// Pins the caller for as long as it has `guest`, and returns the one from before.
#[cfg_attr(not(virtual_threads), expect(dead_code))]
pub(crate) fn replace_guest(guest: Option<Guest>) -> Option<Guest> {
    let former = GUEST.replace(guest);
    PINS.update(|pins| if guest.is_some() { pins | HAS_GUEST } else { pins & !HAS_GUEST });
    former
}

/// A handler that leaves by `siglongjmp` never says so. Its caller is then above it on the stack, or
/// on another stack altogether.
#[cold]
#[inline(never)]
fn has_guest_left() -> bool {
    const DEEPEST_HANDLER: usize = 1 << 20;
    let here = 0_u8;
    let here = hint::black_box(&raw const here).addr();
    let has_left = GUEST.get().is_none_or(|guest| match guest {
        Guest::Handler(frame) => frame.wrapping_sub(here) > DEEPEST_HANDLER,
        Guest::ChildOf(parent) => fork::process_id() == parent,
    });
    if has_left {
        GUEST.set(None);
        PINS.set(0);
    }
    has_left
}

#[inline]
pub(crate) fn is_pinned() -> bool {
    let pins = PINS.get();
    pins != 0 && !(pins == HAS_GUEST && has_guest_left())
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
