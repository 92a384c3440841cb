//! Alternate signal stacks. A carrier has one for the overflow handler. A virtual thread that sets
//! its own takes it along, at the cost of two system calls for each switch.

use std::cell::Cell;
use std::ffi::c_int;
use std::{io, ptr};

use libc::stack_t;

use super::tuning::SIGNAL_STACK;
use crate::sys::mapping::{self, Mapping, page_size};
use crate::sys::symbol;

const NONE: stack_t = stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

thread_local! {
    /// The carrier's stack, while this virtual thread's own is in its place.
    static DISPLACED: Cell<Option<stack_t>> = const { Cell::new(None) };
}

/// The kernel's `sigaltstack`.
///
/// # Safety
/// As for that.
pub(super) unsafe fn kernels(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { symbol::syscall()(libc::SYS_sigaltstack, new, old) as c_int }
}

/// # Safety
/// The memory of `new` stays free for handlers while it is installed.
unsafe fn replace(new: stack_t) -> stack_t {
    let mut old = NONE;
    // SAFETY: the caller's promise.
    unsafe { kernels(&new, &mut old) };
    old
}

/// `sigaltstack` for a virtual thread. It never learns of its carrier's stack, which it might later
/// "restore" on another carrier.
///
/// # Safety
/// As for `sigaltstack`.
pub(super) unsafe fn set_own(new: *const stack_t, old: *mut stack_t) -> c_int {
    let (displaced, mut before) = (DISPLACED.get(), NONE);
    // SAFETY: the caller's promise. The kernel has read `new` by the time we do.
    unsafe {
        if kernels(new, &mut before) != 0 {
            return -1;
        }
        if let Some(new) = new.as_ref() {
            DISPLACED.set(displaced.or(Some(before)));
            if new.ss_flags & libc::SS_DISABLE != 0 {
                give_up_own();
            }
        }
        if !old.is_null() {
            old.write(if displaced.is_some() { before } else { NONE });
        }
    }
    0
}

#[inline(always)]
pub(super) fn has_own() -> bool {
    DISPLACED.get().is_some()
}

/// Gives the carrier its stack back, and returns the calling virtual thread's, if it had one.
#[inline]
pub(super) fn give_up_own() -> Option<stack_t> {
    // SAFETY: that stack is the present carrier's.
    DISPLACED.take().map(|carriers| unsafe { replace(carriers) })
}

/// Takes the caller's stack off its carrier for the length of `suspend`, and puts it on the next.
pub(super) fn carry_over<R>(suspend: impl FnOnce() -> R) -> R {
    let own = give_up_own();
    let result = suspend();
    // SAFETY: the thread has installed this stack before, and has run nothing since.
    DISPLACED.set(own.map(|own| unsafe { replace(own) }));
    result
}

/// A stack for the overflow handler, on a carrier that std gave none.
pub(super) struct SignalStack {
    _memory: Mapping,
}

impl SignalStack {
    pub fn unless_present() -> io::Result<Option<Self>> {
        let mut present = NONE;
        // SAFETY: the new stack is ours, and is unregistered before it is unmapped.
        unsafe {
            if kernels(ptr::null(), &mut present) != 0 {
                return Err(io::Error::last_os_error());
            }
            if present.ss_flags & libc::SS_DISABLE == 0 {
                return Ok(None);
            }
            let memory = Mapping::new(page_size() + SIGNAL_STACK)?;
            mapping::protect_page(memory.range().start)?;
            replace(stack_t {
                ss_sp: (memory.range().end - SIGNAL_STACK) as _,
                ss_flags: 0,
                ss_size: SIGNAL_STACK,
            });
            Ok(Some(Self { _memory: memory }))
        }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        // SAFETY: this only unregisters the stack.
        unsafe { replace(NONE) };
    }
}
