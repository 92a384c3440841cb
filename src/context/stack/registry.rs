//! Numbers the slots that hold memory, so that an observer can find them all.

use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Acquire;

use super::ranges::Ranges;
use super::slot::Slot;
use crate::context::tuning::REGISTRY_STEP;
use crate::sys::poison::lock;

/// Every slot that holds memory, by its serial number.
static SLOTS: Mutex<Vec<Option<Slot>>> = Mutex::new(Vec::new());

/// Serial numbers that were in use and are free again, and the first that never was.
static SERIALS: Mutex<(Ranges, usize)> = Mutex::new((Ranges::new(), 0));

/// Where a debugger finds the vector of slots.
pub fn address() -> usize {
    (&raw const *lock(&SLOTS)).addr()
}

pub fn take_serial() -> usize {
    let (freed, next) = &mut *lock(&SERIALS);
    freed.take(1).unwrap_or_else(|| std::mem::replace(next, *next + 1))
}

pub fn add(slot: Slot) {
    let mut slots = lock(&SLOTS);
    if slots.len() <= slot.serial {
        slots.resize(slot.serial + 1, None);
    }
    slots[slot.serial] = Some(slot);
}

/// Forgets a slot that is about to lose its memory, and frees its number.
pub fn remove(slot: Slot) {
    lock(&SLOTS)[slot.serial] = None;
    lock(&SERIALS).0.insert(slot.serial..slot.serial + 1);
}

/// One more than the highest number that a slot has had.
pub(crate) fn slot_numbers() -> usize {
    lock(&SLOTS).len()
}

/// `None` if no slot has that number. Otherwise what its context was bound with, unless it is free.
pub(crate) fn argument_of(serial: usize) -> Option<Option<NonNull<()>>> {
    let slots = lock(&SLOTS);
    slots.get(serial)?.map(|slot| NonNull::new(slot.argument.load(Acquire)))
}

/// The slot whose stack `address` is in. It stays valid only while its thread lives.
pub fn slot_holding(address: usize) -> Option<Slot> {
    lock(&SLOTS).iter().flatten().copied().find(|slot| slot.above_guard().contains(&address))
}

/// The first answer that `look` has for any slot.
pub fn find<R>(mut look: impl FnMut(Slot) -> Option<R>) -> Option<R> {
    for start in (0..).step_by(REGISTRY_STEP) {
        let slots = lock(&SLOTS);
        let mut some = slots.get(start..)?.iter().take(REGISTRY_STEP).flatten().copied();
        if let Some(answer) = some.find_map(&mut look) {
            return Some(answer);
        }
    }
    None
}

/// Visits the argument that each context was bound with, unless it has been recycled. It takes every
/// `stride`th slot, from the `first` on.
pub(crate) fn for_each_argument(first: usize, stride: usize, mut visit: impl FnMut(NonNull<()>)) {
    let mut found = Vec::with_capacity(REGISTRY_STEP);
    for start in (first..).step_by(REGISTRY_STEP * stride) {
        let slots = lock(&SLOTS);
        let Some(rest) = slots.get(start..) else { return };
        let some = rest.iter().step_by(stride).take(REGISTRY_STEP);
        let arguments = some.flatten().map(|slot| slot.argument.load(Acquire));
        found.extend(arguments.filter_map(NonNull::new));
        drop(slots);
        found.drain(..).for_each(&mut visit);
    }
}
