//! Knows when a signal handler is running, by putting a function of its own round each.

use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::{mem, ptr};

use libc::{sighandler_t, siginfo_t};

use super::call::Call;
#[cfg(intercept)]
use super::postponed;
use crate::context::pthread::Pthread;
use crate::rt::bind::interrupt;
use crate::rt::task::pin::{self, Guest};
use crate::sys::signal_mask::Mask;
use crate::sys::symbol;

type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

/// The program's handlers: for each signal, one without `SA_SIGINFO` and one with it. A signal that
/// arrives during a change so finds a handler that suits the flags it was delivered with.
static HANDLERS: [[AtomicUsize; 2]; 65] = [const { [const { AtomicUsize::new(0) }; 2] }; _];

const WRAPPERS: [Handler; 2] = [wrapper::<0>, wrapper::<1>];

unsafe extern "C-unwind" fn wrapper<const STYLE: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    let handler = HANDLERS[signal as usize][STYLE].load(Acquire);
    // SAFETY: the kernel's arguments are passed on, and the handler was stored before this wrapper was installed.
    unsafe {
        #[cfg(intercept)]
        if Pthread::current().is_some()
            && postponed::keep(signal, info.as_ref().filter(|_| STYLE == 1), handler)
        {
            return;
        }
        run(handler, signal, info, context);
    }
}

/// Runs the handler that a call has kept waiting, much as the kernel would have.
#[cfg(intercept)]
#[cold]
pub(crate) fn run_postponed(mut kept: postponed::Kept) {
    // SAFETY: the context is plain data, and the rest is what a wrapper was given.
    unsafe {
        let mut context = mem::zeroed();
        libc::getcontext(&mut context);
        let before = kept.mask.apply();
        run(kept.handler, kept.signal, &mut kept.info, (&raw mut context).cast());
        before.apply();
    }
}

#[inline(always)]
unsafe fn run(handler: usize, signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // The first use of a plugin's thread-locals on one of the program's threads would allocate.
    let outer = (symbol::are_ours_first() || Pthread::current().is_some()).then(|| {
        let outer = pin::replace_guest(Some(Guest::Handler(ptr::from_ref(&handler).addr())));
        interrupt::note_handler(signal);
        // A handler can change the mask that its return restores.
        Mask::forget_own();
        outer
    });
    // SAFETY: the caller passes a handler and its arguments. One that takes a single argument
    // ignores the other two, as it does when the kernel calls it.
    unsafe { mem::transmute::<usize, Handler>(handler)(signal, info, context) };
    outer.map(pin::replace_guest);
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

/// `sigaction`.
pub(super) fn set_action(call: Call) -> c_long {
    let old = call.pointer::<libc::sigaction>(2);
    // SAFETY: each pointer is null or valid. They may be the same, so the new action is copied.
    unsafe {
        let mut new = call.pointer::<libc::sigaction>(1).as_ref().copied();
        let (handler, flags) = new.map_or((libc::SIG_DFL, 0), |it| (it.sa_sigaction, it.sa_flags));
        let (wrapper, former) = wrap(call.int(0), handler, flags & libc::SA_SIGINFO != 0);
        let new = new.as_mut().map_or(0, |new| {
            new.sa_sigaction = wrapper;
            ptr::from_ref(new).expose_provenance()
        });
        let returned = call.with(1, new).pass();
        if returned as c_int == 0 && !old.is_null() {
            (*old).sa_sigaction = former.unwrap((*old).sa_sigaction);
        }
        returned
    }
}

/// `signal` and its variants.
pub(super) fn set_handler(call: Call) -> c_long {
    let (wrapper, former) = wrap(call.int(0), call.words[1], false);
    former.unwrap(call.with(1, wrapper).pass() as sighandler_t) as c_long
}
