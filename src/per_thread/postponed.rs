//! Keeps a handler from running inside an intercepted call, which it might leave by `siglongjmp` with a wait
//! still registered. The call ends first.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;
use std::{mem, ptr};

use libc::siginfo_t;

use crate::rt::bind::interrupt::{self, Postponed};
use crate::rt::task::binding::Stage;
use crate::rt::task::current;
use crate::sys::signal_mask::Mask;

pub(crate) struct Kept {
    pub(super) signal: c_int,
    pub(super) info: siginfo_t,
    pub(super) handler: usize,
    /// What the kernel had blocked for the handler.
    pub(super) mask: Mask,
}

/// Room for one signal. A second that comes before the call has ended is handled on the spot.
#[derive(Default)]
pub(crate) struct Room(Cell<Option<Kept>>);

thread_local!(static ROOM: Cell<*const Room> = const { Cell::new(ptr::null()) });

impl Room {
    /// Runs `call`, which does not unwind.
    #[inline(always)]
    pub(crate) fn during<R>(&self, call: impl FnOnce() -> R) -> R {
        let outer = ROOM.replace(self);
        compiler_fence(SeqCst);
        let result = call();
        compiler_fence(SeqCst);
        ROOM.set(outer);
        result
    }

    /// The signal that came, and whether the call is to be made again after its handler.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Option<(Kept, bool)> {
        let kept = self.0.get_mut().take()?;
        Some((kept, interrupt::replace_postponed(Postponed::Nothing) == Postponed::HandlerAndRest))
    }
}

/// Says whether the handler has been left for later. Only one that is aimed at the caller is.
pub(super) fn keep(signal: c_int, info: Option<&siginfo_t>, handler: usize) -> bool {
    const FAULTS: [c_int; 6] =
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGSYS, libc::SIGABRT];
    let is_aimed = current::with(|own| own.scheduling.binding.stage() != Stage::Free) == Some(true);
    if !is_aimed || FAULTS.contains(&signal) {
        return false;
    }
    // SAFETY: the pointer is set only while `during` borrows the room, on this thread.
    let Some(room) = (unsafe { ROOM.replace(ptr::null()).as_ref() }) else { return false };
    // SAFETY: it is plain data.
    let info = info.copied().unwrap_or_else(|| unsafe { mem::zeroed() });
    room.0.set(Some(Kept { signal, info, handler, mask: Mask::of_calling_thread() }));
    interrupt::replace_postponed(Postponed::Handler);
    interrupt::note_handler(signal);
    true
}
