//! Lets an observer find the stacks that are in use, and read a suspended one.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Acquire;

use super::arch::Saved;
use super::host::Context;
use super::os;
use super::slot::Slot;

/// Slots looked at under one hold of the lock, which carriers need to build more.
const STEP: usize = 1024;

/// Every slot that holds memory, by its serial number.
static SLOTS: Mutex<Vec<Option<Slot>>> = Mutex::new(Vec::new());

/// Lists a slot, or removes one that is about to lose its memory.
pub(super) fn set_slot(serial: usize, slot: Option<Slot>) {
    let mut slots = os::lock(&SLOTS);
    if slots.len() <= serial {
        slots.resize(serial + 1, None);
    }
    slots[serial] = slot;
}

/// The slot whose stack `address` is in. It stays valid only while its thread lives.
pub(super) fn slot_holding(address: usize) -> Option<Slot> {
    os::lock(&SLOTS).iter().flatten().copied().find(|slot| slot.above_guard().contains(&address))
}

/// Visits the argument that each context was bound with, unless it has been recycled.
pub(crate) fn for_each_argument(mut visit: impl FnMut(NonNull<()>)) {
    let mut found = Vec::with_capacity(STEP);
    for start in (0..).step_by(STEP) {
        let slots = os::lock(&SLOTS);
        let Some(rest) = slots.get(start..) else { return };
        let arguments = rest.iter().take(STEP).flatten().map(|slot| slot.argument.load(Acquire));
        found.extend(arguments.filter_map(NonNull::new));
        drop(slots);
        found.drain(..).for_each(&mut visit);
    }
}

/// What it takes to unwind a stack.
#[derive(Clone, Copy)]
pub(crate) struct Registers {
    pub instruction: usize,
    pub stack: usize,
    pub frame: usize,
}

/// The frames of a suspended context.
pub(crate) struct StackView<'a>(Range<usize>, PhantomData<&'a Context>);

impl StackView<'_> {
    /// The word at `address`, if that is within the frames.
    pub fn word(&self, address: usize) -> Option<usize> {
        let is_inside = self.0.contains(&address) && address.is_multiple_of(size_of::<usize>());
        // SAFETY: the stack is mapped. An unwinder asks for saved registers, which do not change.
        is_inside.then(|| unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() })
    }
}

impl Context {
    /// The registers with which the context will go on, and its frames.
    ///
    /// # Safety
    /// The context has suspended, and is not resumed while the view exists.
    pub unsafe fn suspended(&self) -> (Registers, StackView<'_>) {
        let slot = self.0;
        let top = slot.other_stack.get();
        // SAFETY: the switch left this there, and nothing changes it while the context is suspended.
        let Saved { instruction, frame, .. } =
            *unsafe { &*ptr::with_exposed_provenance::<Saved>(top) };
        let registers = Registers { instruction, frame, stack: top + size_of::<Saved>() };
        let view = StackView(top..slot.address(), PhantomData);
        (registers, view)
    }
}
