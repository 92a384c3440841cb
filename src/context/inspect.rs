//! Lets an observer read a suspended stack.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr;

use super::arch::Saved;
use super::coroutine::Context;
use super::frames::Position;
use super::stack::slot::Slot;

/// What it takes to unwind a stack.
#[derive(Clone, Copy)]
pub(crate) struct Registers {
    pub instruction: usize,
    pub stack: usize,
    pub frame: usize,
}

impl Registers {
    pub fn position(self) -> Position {
        Position {
            address: self.instruction,
            stack: self.stack,
            frame: Some(self.frame),
            link: None,
        }
    }
}

/// The frames of a suspended context.
pub(crate) struct StackView<'a> {
    /// From the stack pointer, which need not be in the slot, to the slot's header.
    pub(super) frames: Range<usize>,
    pub(super) slot: Slot,
    _context: PhantomData<&'a Context>,
}

impl StackView<'_> {
    /// The bytes of stack in use, unless the context has suspended outside its slot.
    pub fn depth(&self) -> Option<usize> {
        (self.slot.above_guard().start..self.frames.end)
            .contains(&self.frames.start)
            .then(|| self.frames.len())
    }

    /// The word at `address`, if that is within the frames.
    pub fn word(&self, address: usize) -> Option<usize> {
        let is_inside =
            self.frames.contains(&address) && address.is_multiple_of(size_of::<usize>());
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
        let view = StackView { frames: top..slot.address(), slot, _context: PhantomData };
        (registers, view)
    }
}
