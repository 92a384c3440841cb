//! The slots and credits of one class that a carrier keeps to itself.

use std::cell::Cell;

use super::slot::Slot;

#[derive(Default)]
pub struct Cache {
    pub credits: Cell<usize>,
    warmest: Cell<Option<Slot>>,
    slots: Cell<usize>,
    /// How many slots it has asked its pool for since it was last released.
    pub asked: Cell<usize>,
}

impl Cache {
    #[inline(always)]
    pub fn slots(&self) -> usize {
        self.slots.get()
    }

    #[inline(always)]
    pub fn push(&self, slot: Slot) {
        slot.next.set(self.warmest.replace(Some(slot)));
        self.slots.update(|slots| slots + 1);
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<Slot> {
        let slot = self.warmest.get()?;
        self.warmest.set(slot.next.get());
        self.slots.update(|slots| slots - 1);
        Some(slot)
    }
}
