//! Guard pages.
//!
//! `MADV_GUARD_INSTALL` (Linux 6.13) costs no mapping, so every slot gets a guard for good.
//! `mprotect` costs two of a process's 65,530, so guards *rotate*: a slot gets one when it is
//! mounted, at the expense of the slot that has had one longest.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, thread};

use super::StartError;
use super::os::{self, Mapping};
use super::slot::{self, Slot};

const MADV_GUARD_INSTALL: c_int = 102;
/// Takes a quarter of the default `vm.max_map_count`.
const ROTATING_GUARDS: usize = 8192;

/// How stacks are guarded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GuardMode {
    Auto,
    Madvise,
    Mprotect,
}

static ROTATES: AtomicBool = AtomicBool::new(false);
/// The slots that have a rotating guard, oldest first.
static ROTATION: Mutex<VecDeque<Slot>> = Mutex::new(VecDeque::new());

pub(super) fn choose(wanted: GuardMode) -> Result<GuardMode, StartError> {
    let markers = wanted != GuardMode::Mprotect && markers_work()?;
    if wanted == GuardMode::Madvise && !markers {
        let reason = "MADV_GUARD_INSTALL does not work here (it needs Linux 6.13)";
        return Err(StartError::GuardUnavailable(reason.to_owned()));
    }
    ROTATES.store(!markers, Relaxed);
    Ok(if markers { GuardMode::Madvise } else { GuardMode::Mprotect })
}

pub(super) fn rotates() -> bool {
    ROTATES.load(Relaxed)
}

/// Emulators accept advice that they ignore, so this checks that the page has become unreadable.
fn markers_work() -> io::Result<bool> {
    let page = Mapping::new(os::page_size())?;
    let start = page.range().start;
    // SAFETY: the page is ours, and only the kernel reads it.
    Ok(unsafe {
        libc::madvise(start as _, os::page_size(), MADV_GUARD_INSTALL) == 0
            && os::check(libc::access(start as _, libc::F_OK))
                .is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT))
    })
}

/// Guards the slots at `starts`, unless guards rotate, and faults in their tops.
///
/// # Safety
/// The slots are vacant, and the caller's alone.
pub(super) unsafe fn prepare(starts: &[usize], stride: usize) {
    if rotates() {
        return;
    }
    let (page, top) = (os::page_size(), slot::top_len());
    // SAFETY: the caller's promise.
    unsafe {
        if advise_all(starts, 0, page, MADV_GUARD_INSTALL) {
            advise_all(starts, stride - top, top, libc::MADV_POPULATE_WRITE);
            return;
        }
        for &start in starts {
            // Memory under `mlockall` takes no markers.
            if libc::madvise(start as _, page, MADV_GUARD_INSTALL) != 0
                && let Err(error) = os::protect(start, false)
            {
                os::die(format_args!("failed to set up a stack's guard page: {error}\n"));
            }
        }
    }
}

/// Advises the same part of many slots in one system call, where the kernel can (Linux 6.15).
unsafe fn advise_all(starts: &[usize], offset: usize, len: usize, advice: c_int) -> bool {
    const PIDFD_SELF: c_int = -10000;
    static REFUSED: AtomicBool = AtomicBool::new(false);
    if REFUSED.load(Relaxed) {
        return false;
    }
    let part = |start| libc::iovec { iov_base: (start + offset) as _, iov_len: len };
    let parts: Vec<_> = starts.iter().map(part).collect();
    // SAFETY: the caller owns the parts.
    let advised = unsafe {
        libc::syscall(libc::SYS_process_madvise, PIDFD_SELF, parts.as_ptr(), parts.len(), advice, 0)
    };
    if advised < 0 {
        REFUSED.store(true, Relaxed);
    }
    advised as usize == len * parts.len()
}

/// Mappings set aside, so that a carrier can guard a stack when the process has no others left.
pub(super) fn ballast() -> io::Result<Mapping> {
    let ballast = Mapping::new(5 * os::page_size())?;
    for page in [1, 3] {
        // SAFETY: the mapping is never used.
        unsafe { os::protect(ballast.range().start + page * os::page_size(), false)? };
    }
    Ok(ballast)
}

/// Gives the caller's slot a rotating guard, and holds it.
pub(super) fn install(slot: Slot, mut ballast: impl FnMut() -> Option<Mapping>) {
    let mut rotation = os::lock(&ROTATION);
    if rotation.len() >= ROTATING_GUARDS {
        evict(&mut rotation);
    }
    // SAFETY: a guard page holds nothing.
    while unsafe { os::protect(slot.start, false) }.is_err() {
        if !evict(&mut rotation) && ballast().is_none() {
            // Every guard is on a running stack. One will stop, or a mapping will be freed.
            drop(rotation);
            thread::sleep(Duration::from_millis(1));
            rotation = os::lock(&ROTATION);
        }
    }
    slot.guard_state.hold_new();
    rotation.push_back(slot);
}

fn evict(rotation: &mut VecDeque<Slot>) -> bool {
    let oldest_idle = rotation.iter().position(|&slot| remove_if_idle(slot));
    oldest_idle.and_then(|index| rotation.remove(index)).is_some()
}

fn remove_if_idle(slot: Slot) -> bool {
    let idle = slot.guard_state.claim_if_idle();
    if idle {
        // SAFETY: the slot is not mounted, and mounting it now waits for the caller's lock.
        let _ = unsafe { os::protect(slot.start, true) };
    }
    idle
}

/// Takes `slots`, which are unmounted and sorted by address, out of the rotation.
pub(super) fn forget(slots: &[Slot]) {
    let is_leaving =
        |slot: Slot| slots.binary_search_by_key(&slot.address(), |s| s.address()).is_ok();
    os::lock(&ROTATION).retain(|&slot| !(is_leaving(slot) && remove_if_idle(slot)));
}
