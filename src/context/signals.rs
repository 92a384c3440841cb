//! The signal handlers that must know about virtual threads: stack overflow, and glibc's own for
//! the `setuid` family.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use super::arch;
use super::stack::executable;
use super::stack::slot::Slot;
use super::tls::block::Block;
use super::tls::layout::layout;
use crate::sys::mapping::page_size;
use crate::sys::stderr;

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

const FAULTS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
const SIGSETXID: c_int = 33;

/// The kernel's `struct sigaction`. glibc's `sigaction` refuses to touch its own two signals.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct RawAction {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: u64,
}

struct Previous {
    faults: [libc::sigaction; 2],
    setxid: RawAction,
    name_of_current: fn() -> Option<&'static str>,
}

static PREVIOUS: OnceLock<Previous> = OnceLock::new();

/// The name of the calling virtual thread.
pub(super) fn name_of_current() -> Option<&'static str> {
    (PREVIOUS.get()?.name_of_current)()
}

/// Must follow the first `pthread_create`, which is when glibc installs its handler.
pub(super) fn install(name_of_current: fn() -> Option<&'static str>) {
    // SAFETY: the structures are plain data, and our handlers pass on whatever is not theirs.
    unsafe {
        let faults = FAULTS.map(|signal| {
            let mut action = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        });
        let setxid = swap_raw_action(SIGSETXID, ptr::null());
        if PREVIOUS.set(Previous { faults, setxid, name_of_current }).is_err() {
            return;
        }
        for (signal, mut action) in FAULTS.into_iter().zip(faults) {
            action.sa_sigaction = on_fault as Handler as usize;
            action.sa_flags |= libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
        if setxid.handler > libc::SIG_IGN {
            let handler = on_setxid as Handler as usize;
            swap_raw_action(SIGSETXID, &RawAction { handler, mask: !0, ..setxid });
        }
    }
}

/// # Safety
/// `new` is null or a valid action.
pub(super) unsafe fn swap_raw_action(signal: c_int, new: *const RawAction) -> RawAction {
    let mut old = RawAction::default();
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &raw mut old, size_of::<u64>()) };
    old
}

/// glibc's handler acknowledges the request in the current descriptor, and the caller of `setuid`
/// waits for that in the carrier's.
unsafe extern "C" fn on_setxid(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(previous) = PREVIOUS.get() else { return };
    let (layout, current) = (layout(), arch::thread_pointer());
    let carrier = Slot::current(layout).map_or(current, |slot| slot.carrier.get().0);
    // SAFETY: the handler is glibc's. It allocates nothing, so no words need lending, and all
    // other signals are blocked until the thread pointer is back.
    unsafe {
        arch::set_thread_pointer(carrier, layout.sets_directly);
        mem::transmute::<usize, Handler>(previous.setxid.handler)(signal, info, context);
        arch::set_thread_pointer(current, layout.sets_directly);
    }
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(previous) = PREVIOUS.get() else { return };
    // SAFETY: the kernel passes a valid `info`, and the previous handler gets what it asked for.
    unsafe {
        let is_fault = (*info).si_code > 0;
        if is_fault
            && let Some(slot) = Slot::owning(Block::current(), layout())
            && (slot.start..slot.start + page_size()).contains(&((*info).si_addr() as usize))
        {
            let name = name_of_current().unwrap_or("<unknown>");
            stderr::die(format_args!(
                "\nthread '{name}' ({}) has overflowed its stack\n\
                 fatal runtime error: stack overflow, aborting\n",
                libc::syscall(libc::SYS_gettid),
            ));
        }
        if is_fault && executable::open_late((*info).si_addr().addr(), context.cast()) {
            return;
        }
        let action = &previous.faults[usize::from(signal == FAULTS[1])];
        match action.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault happens again when we return, but a signal that was sent does not.
                libc::sigaction(signal, action, ptr::null_mut());
                if !is_fault {
                    libc::raise(signal);
                }
            }
            handler if action.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
