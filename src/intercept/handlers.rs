//! Knows when a signal handler is running, by putting a function of its own round each.
//!
//! A handler must not unmount: it has interrupted code that may be anywhere, and the kernel expects
//! it to return on the same OS thread. The child of `vfork` counts as one. It has its parent's stack
//! and thread-locals, so it would go on to run other threads, in the wrong process.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::{hint, mem, process, ptr};

use libc::{sighandler_t, siginfo_t};

use super::original;

type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

/// The program's handlers: for each signal, one without `SA_SIGINFO` and one with it. A signal that
/// arrives during a change so finds a handler that suits the flags it was delivered with.
static HANDLERS: [[AtomicUsize; 2]; 65] = [const { [const { AtomicUsize::new(0) }; 2] }; _];

const WRAPPERS: [Handler; 2] = [wrapper::<0>, wrapper::<1>];

const IN_VFORK: usize = 1;

thread_local! {
    /// An address in the frame of the innermost wrapper, [`IN_VFORK`], or zero.
    static FRAME: Cell<usize> = const { Cell::new(0) };
    /// The process that called `vfork`.
    static PARENT: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn expect_vfork() {
    if !is_running() {
        PARENT.set(process::id());
        FRAME.set(IN_VFORK);
    }
}

#[inline]
pub(super) fn is_running() -> bool {
    FRAME.get() != 0 && !has_jumped_out()
}

/// A handler that leaves by `siglongjmp` never clears its mark. Its caller is then above it on the
/// stack, or on another stack altogether. Nor does `vfork`, whose parent is known by its id.
#[cold]
#[inline(never)]
fn has_jumped_out() -> bool {
    const DEEPEST_HANDLER: usize = 1 << 20;
    let here = 0_u8;
    let depth = FRAME.get().wrapping_sub(hint::black_box(ptr::from_ref(&here)).addr());
    let is_out = match FRAME.get() {
        IN_VFORK => process::id() == PARENT.get(),
        _ => depth > DEEPEST_HANDLER,
    };
    if is_out {
        FRAME.set(0);
    }
    is_out
}

unsafe extern "C-unwind" fn wrapper<const STYLE: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    let outer = FRAME.get();
    FRAME.set(ptr::from_ref(&outer).expose_provenance());
    let handler = HANDLERS[signal as usize][STYLE].load(Acquire);
    // SAFETY: it was stored before this wrapper was installed. A handler that takes one argument
    // ignores the other two, as it does when the kernel calls it.
    unsafe { mem::transmute::<usize, Handler>(handler)(signal, info, context) };
    FRAME.set(outer);
}

/// A signal's handlers from before a change.
struct Former([sighandler_t; 2]);

impl Former {
    /// What the program would have been told was installed.
    fn unwrap(&self, installed: sighandler_t) -> sighandler_t {
        style_of(installed).map_or(installed, |style| self.0[style])
    }
}

fn style_of(handler: sighandler_t) -> Option<usize> {
    WRAPPERS.iter().position(|&wrapper| wrapper as usize == handler)
}

/// Records `handler`, if it is a function, and returns what to give the kernel in its place.
fn wrap(signal: c_int, handler: sighandler_t, takes_info: bool) -> (sighandler_t, Former) {
    const SIG_HOLD: sighandler_t = 2;
    let Some(slots) = HANDLERS.get(signal as usize) else { return (handler, Former([0; 2])) };
    let mut former = Former(slots.each_ref().map(|slot| slot.load(Acquire)));
    if handler <= SIG_HOLD || handler == libc::SIG_ERR || style_of(handler).is_some() {
        return (handler, former);
    }
    let style = usize::from(takes_info);
    former.0[style] = slots[style].swap(handler, AcqRel);
    (WRAPPERS[style] as usize, former)
}

/// # Safety
/// As for `sigaction`.
pub(super) unsafe fn set_action(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: each pointer is null or valid. They may be the same, so `new` is copied.
    unsafe {
        let mut new = new.as_ref().copied();
        let (handler, flags) = new.map_or((libc::SIG_DFL, 0), |it| (it.sa_sigaction, it.sa_flags));
        let (wrapper, former) = wrap(signal, handler, flags & libc::SA_SIGINFO != 0);
        let new = new.as_mut().map_or(ptr::null(), |new| {
            new.sa_sigaction = wrapper;
            ptr::from_ref(new)
        });
        let returned = original::sigaction(signal, new, old);
        if returned == 0 && !old.is_null() {
            (*old).sa_sigaction = former.unwrap((*old).sa_sigaction);
        }
        returned
    }
}

/// # Safety
/// As for `signal`, of which `install` is a variant.
pub(super) unsafe fn set_handler(
    signal: c_int,
    handler: sighandler_t,
    install: unsafe fn(c_int, sighandler_t) -> sighandler_t,
) -> sighandler_t {
    let (wrapper, former) = wrap(signal, handler, false);
    // SAFETY: the wrapper is as safe as the handler that it calls.
    former.unwrap(unsafe { install(signal, wrapper) })
}
