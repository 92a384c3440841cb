//! `mprotect` costs two of a process's 65,530, so guards *rotate*: a slot gets one when it is
//! mounted, at the expense of the slot that has had one longest.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;
use std::{io, thread};

use crate::context::stack::memory;
use crate::context::stack::slot::Slot;
use crate::context::tuning::ROTATING_GUARDS;
use crate::sys::mapping::{self, Mapping, page_size};
use crate::sys::poison::lock;

/// The slots that have a rotating guard, oldest first.
static ROTATION: Mutex<VecDeque<Slot>> = Mutex::new(VecDeque::new());

/// Mappings set aside, so that a carrier can guard a stack when the process has no others left.
pub fn ballast() -> io::Result<Mapping> {
    let ballast = Mapping::new(5 * page_size())?;
    for page in [1, 3] {
        // SAFETY: the mapping is never used.
        unsafe { mapping::protect_page(ballast.range().start + page * page_size())? };
    }
    Ok(ballast)
}

/// Gives the caller's slot a rotating guard, and holds it.
pub fn install(slot: Slot, mut ballast: impl FnMut() -> Option<Mapping>) {
    let mut rotation = lock(&ROTATION);
    if rotation.len() >= ROTATING_GUARDS {
        evict(&mut rotation);
    }
    // SAFETY: a guard page holds nothing.
    while unsafe { mapping::protect_page(slot.start) }.is_err() {
        if !evict(&mut rotation) && ballast().is_none() {
            // Every guard is on a running stack. One will stop, or a mapping will be freed.
            drop(rotation);
            thread::sleep(Duration::from_millis(1));
            rotation = lock(&ROTATION);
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
        let _ = unsafe { memory::open_stack(slot.start..slot.start + page_size()) };
    }
    idle
}

/// Takes `slots`, which are unmounted and sorted by address, out of the rotation.
pub fn forget(slots: &[Slot]) {
    let is_leaving =
        |slot: Slot| slots.binary_search_by_key(&slot.address(), |s| s.address()).is_ok();
    lock(&ROTATION).retain(|&slot| !(is_leaving(slot) && remove_if_idle(slot)));
}
