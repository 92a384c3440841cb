//! Lets an observer find the stacks that are in use, and read a suspended one.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Acquire;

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

/// The indices of the instruction and frame pointers among the words that the switch pushes, and
/// how many words those are.
const SAVED: (usize, usize, usize) =
    if cfg!(target_arch = "x86_64") { (0, 2, 3) } else { (2, 1, 4) };

impl Context {
    /// The registers with which the context will go on, and its frames.
    ///
    /// # Safety
    /// The context has suspended, and is not resumed while the view exists.
    pub unsafe fn suspended(&self) -> (Registers, StackView<'_>) {
        let slot = self.0;
        let stack = slot.start..slot.address();
        // A coroutine keeps its stack pointer private. It is a few words without padding, and of
        // those that point into the stack, that one is the lowest.
        let count = size_of_val(&slot.coroutine) / size_of::<usize>();
        // SAFETY: `bind` wrote the coroutine, and nothing changes it while it is suspended.
        let words = unsafe { std::slice::from_raw_parts(slot.coroutine.get().cast(), count) };
        let top = words.iter().copied().filter(|word| stack.contains(word)).min();
        let top: usize = top.unwrap_or(stack.end);
        let view = StackView(top..stack.end, PhantomData);
        let saved = |index: usize| view.word(top + index * size_of::<usize>()).unwrap_or(0);
        let registers = Registers {
            instruction: saved(SAVED.0),
            frame: saved(SAVED.1),
            stack: top + SAVED.2 * size_of::<usize>(),
        };
        (registers, view)
    }
}
