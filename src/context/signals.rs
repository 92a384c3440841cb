//! The signal handlers that must know about virtual threads: stack overflow, and glibc's own for
//! the `setuid` family.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{io, mem, ptr};

use super::arch;
use super::block::Block;
use super::layout::layout;
use super::os::{self, Mapping};
use super::slot::Slot;

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

const FAULTS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
const SIGSETXID: c_int = 33;

/// The kernel's `struct sigaction`. glibc's `sigaction` refuses to touch [`SIGSETXID`].
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct RawAction {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

struct Previous {
    faults: [libc::sigaction; 2],
    setxid: RawAction,
    name_of_current: fn() -> Option<&'static str>,
}

static PREVIOUS: OnceLock<Previous> = OnceLock::new();

/// Must follow the first `pthread_create`, which is when glibc installs its handler.
pub(super) fn install(name_of_current: fn() -> Option<&'static str>) {
    // SAFETY: the structures are plain data, and our handlers pass on whatever is not theirs.
    unsafe {
        let faults = FAULTS.map(|signal| {
            let mut action = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        });
        let setxid = swap_setxid_action(ptr::null());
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
            swap_setxid_action(&RawAction { handler, mask: !0, ..setxid });
        }
    }
}

unsafe fn swap_setxid_action(new: *const RawAction) -> RawAction {
    let mut old = RawAction::default();
    // SAFETY: the caller passes null or a valid action.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, SIGSETXID, new, &raw mut old, size_of::<u64>())
    };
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
            && let Some(slot) = Slot::with_stack_of(Block::current(), layout())
            && (slot.start..slot.start + os::page_size()).contains(&((*info).si_addr() as usize))
        {
            let name = (previous.name_of_current)().unwrap_or("<unknown>");
            os::die(format_args!(
                "\nthread '{name}' ({}) has overflowed its stack\n\
                 fatal runtime error: stack overflow, aborting\n",
                libc::syscall(libc::SYS_gettid),
            ));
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

/// A stack for the overflow handler, on a carrier that std gave none.
pub(super) struct SignalStack {
    _memory: Mapping,
}

impl SignalStack {
    pub fn unless_present() -> io::Result<Option<Self>> {
        const LEN: usize = 64 << 10;
        // SAFETY: the new stack is ours, and is unregistered before it is unmapped.
        unsafe {
            let mut stack: libc::stack_t = mem::zeroed();
            os::check(libc::sigaltstack(ptr::null(), &mut stack))?;
            if stack.ss_flags & libc::SS_DISABLE == 0 {
                return Ok(None);
            }
            let memory = Mapping::new(os::page_size() + LEN)?;
            os::protect(memory.range().start, false)?;
            stack =
                libc::stack_t { ss_sp: (memory.range().end - LEN) as _, ss_flags: 0, ss_size: LEN };
            os::check(libc::sigaltstack(&stack, ptr::null_mut()))?;
            Ok(Some(Self { _memory: memory }))
        }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: this only unregisters the stack.
        unsafe { libc::sigaltstack(&none, ptr::null_mut()) };
    }
}
