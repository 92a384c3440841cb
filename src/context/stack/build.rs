//! Turns vacant addresses into slots, and back.

use std::ops::Range;

use super::guard::{markers, mode};
use super::registry;
use super::size_class::Class;
use super::slot::Slot;
use crate::context::tls::layout::layout;
use crate::context::tls::thread_list;

/// Builds a slot at each of `starts`.
///
/// # Safety
/// Each is the start of a vacant slot of `class`, and the caller's alone.
pub unsafe fn build(class: Class, starts: &[usize]) -> Vec<Slot> {
    // SAFETY: the caller's promise. Blocks are listed before they are populated, so that a
    // library loaded meanwhile is not missed.
    unsafe {
        if !mode::rotates() {
            markers::prepare(starts, class.stride());
        }
        let place = |&start| Slot::place(class, start, registry::take_serial());
        let slots: Vec<_> = starts.iter().map(place).collect();
        thread_list::add(slots.iter().map(|slot| slot.block));
        slots.iter().for_each(|slot| slot.block.populate(layout()));
        slots.iter().for_each(|&slot| registry::add(slot));
        slots
    }
}

/// Frees what the slot owns elsewhere, and returns its addresses.
///
/// # Safety
/// The slot is out of glibc's and the guards' reach, and is not used again.
pub unsafe fn dismantle(slot: Slot) -> Range<usize> {
    registry::remove(slot);
    // SAFETY: the caller's promise.
    unsafe { slot.block.dismantle(layout()) };
    slot.start..slot.start + slot.class.stride()
}
