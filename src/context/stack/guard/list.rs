//! Slots in the order in which they were guarded. The links are in their headers, since a process
//! that is out of mappings may not be able to allocate.

use std::iter;

use crate::context::stack::slot::Slot;

/// An end of the list, or a direction along it.
#[derive(Clone, Copy)]
pub enum Age {
    Old,
    New,
}

use Age::{New, Old};

pub struct List {
    ends: [Option<Slot>; 2],
    len: usize,
}

impl List {
    pub const fn new() -> Self {
        Self { ends: [None; 2], len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds a slot that is not listed, as the newest.
    pub fn push(&mut self, slot: Slot) {
        self.join(self.ends[New as usize], Some(slot));
        self.join(Some(slot), None);
        self.len += 1;
    }

    /// Removes a slot that is listed.
    pub fn remove(&mut self, slot: Slot) {
        self.join(slot.guard_links[Old as usize].get(), slot.guard_links[New as usize].get());
        self.len -= 1;
    }

    fn join(&mut self, older: Option<Slot>, newer: Option<Slot>) {
        match older {
            Some(older) => older.guard_links[New as usize].set(newer),
            None => self.ends[Old as usize] = newer,
        }
        match newer {
            Some(newer) => newer.guard_links[Old as usize].set(older),
            None => self.ends[New as usize] = older,
        }
    }

    pub fn starting_at(&self, end: Age) -> impl Iterator<Item = Slot> {
        let away = 1 - end as usize;
        iter::successors(self.ends[end as usize], move |slot| slot.guard_links[away].get())
    }
}
