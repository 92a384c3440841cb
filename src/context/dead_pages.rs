//! Gives back the pages below a suspended context's stack pointer.
//!
//! They are dead only if the context is on its own stack. It may be on one of its own making, which
//! can even be an array in one of its frames, with live frames below: a coroutine's, or a signal
//! stack. So pages go only if the unwind tables lead from the stack pointer up to the first frame,
//! and never down.

use super::frames::{self, Position, Rule};
use super::inspect::{Registers, StackView};
use super::stack::geometry::top_len;
use super::tuning::KNOWN_RULES;
use crate::sys::mapping::page_size;

/// What the x86-64 ABI lets a function keep below its stack pointer.
const RED_ZONE: usize = 128;

/// Takes no lock and allocates nothing, since the thread that is kept suspended may be in the loader
/// or the allocator. It does not notice `dlclose`, so it should not be kept.
pub(crate) struct DeadPages {
    rules: [(usize, Rule); KNOWN_RULES],
}

impl DeadPages {
    pub fn new() -> Self {
        Self { rules: [(0, Rule::Unknown); _] }
    }

    pub fn give_back(&mut self, registers: Registers, stack: &StackView<'_>) {
        if stack.depth().is_none() || !self.leads_to_first_frame(registers.position(), stack) {
            return;
        }
        let slot = stack.slot.above_guard();
        let live = (stack.frames.start - RED_ZONE).min(slot.end - top_len()) & !(page_size() - 1);
        if live > slot.start {
            // SAFETY: the context stays suspended while the view exists, and has no frame in these
            // pages. The kernel refuses locked ones, and leaves guards as they are.
            unsafe { libc::madvise(slot.start as _, live - slot.start, libc::MADV_DONTNEED) };
        }
    }

    fn leads_to_first_frame(&mut self, mut at: Position, stack: &StackView<'_>) -> bool {
        while at.stack < stack.frames.end {
            let step = match self.rule(at.address) {
                Rule::Step(step) => step,
                Rule::Root(function) => return starts_a_pthread(function),
                Rule::Unknown => return false,
            };
            match step.caller(at, &mut |address| stack.word(address)) {
                Some(caller) if caller.stack > at.stack => at = caller,
                _ => return false,
            }
        }
        at.stack == stack.frames.end
    }

    fn rule(&mut self, address: usize) -> Rule {
        let known = &mut self.rules[address % KNOWN_RULES];
        if known.0 != address {
            // SAFETY: a suspended thread is to return to the address, so its module stays loaded.
            *known = (address, unsafe { frames::rule_for_unlocked(address) });
        }
        known.1
    }
}

/// The unwind tables of a thread that `pthread_create` has started end at this function, just below
/// its first frame. Any other such end may be that of a coroutine.
#[cfg_attr(not(all_threads), expect(unused_variables))]
fn starts_a_pthread(function: usize) -> bool {
    cfg_select! {
        all_threads => function == super::arch::landing::call_with_landing as *const () as usize,
        _ => false,
    }
}
