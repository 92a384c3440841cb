//! Walks a stack that is not the caller's. A crowd of threads shares few return addresses, so the
//! rule for each is worked out once.

use std::collections::HashMap;

use super::own::MOST_FRAMES;
use crate::context::frames::{self, ADDRESS_BITS, Rule};
pub(super) use crate::context::frames::{Memory, Position};
use crate::rt::inspect::inspector::Parked;

const WORD: usize = size_of::<usize>();

/// How large a frame can be and still be crossed without its frame pointer.
const SEARCHED_WORDS: usize = 16 << 10;

enum Stop {
    Root,
    Lost,
    /// The function that starts at this address needs a register that is not known.
    Lacking(usize, Position),
}

#[derive(Default)]
pub(in crate::observe) struct Unwinder {
    rules: HashMap<usize, Rule>,
    /// The rule last used at each depth. The next stack is likely to be the same.
    recent: Vec<(usize, Rule)>,
    addresses: Vec<usize>,
    /// While this is set, addresses without a rule are only noted here.
    postponed: Option<Vec<usize>>,
}

impl Unwinder {
    /// Uses only the rules that are known. Finding one takes the loader's lock, which `thread` may
    /// hold, so that is left to [`catch_up`](Self::catch_up).
    pub(in crate::observe) fn unwind_parked(&mut self, thread: &Parked<'_>) {
        self.postponed = Some(Vec::new());
        self.unwind(thread.registers.position(), &mut |address| thread.stack.word(address));
    }

    /// Finds the rules that a parked thread's stack lacked. If there were none, returns that stack.
    pub(in crate::observe) fn catch_up(&mut self) -> Option<&[usize]> {
        let postponed = self.postponed.take().unwrap_or_default();
        self.rules.extend(postponed.iter().map(|&address| (address, frames::rule_for(address))));
        postponed.is_empty().then_some(&self.addresses)
    }

    pub(super) fn unwind(&mut self, start: Position, memory: Memory<'_>) -> &[usize] {
        self.addresses.clear();
        if let Stop::Lacking(function, at) = self.walk(start, memory) {
            let _ = self.search(at, Some(function), memory) || self.search(at, None, memory);
        }
        &self.addresses
    }

    fn rule(&mut self, address: usize) -> Rule {
        let depth = self.addresses.len();
        if let Some(&(_, rule)) = self.recent.get(depth).filter(|recent| recent.0 == address) {
            return rule;
        }
        if let Some(postponed) = &mut self.postponed
            && !self.rules.contains_key(&address)
        {
            postponed.push(address);
            return Rule::Unknown;
        }
        let rule = *self.rules.entry(address).or_insert_with(|| frames::rule_for(address));
        self.recent.resize(self.recent.len().max(depth + 1), (0, Rule::Unknown));
        self.recent[depth] = (address, rule);
        rule
    }

    fn walk(&mut self, mut at: Position, memory: Memory<'_>) -> Stop {
        while self.addresses.len() < MOST_FRAMES {
            let rule = self.rule(at.address);
            self.addresses.push(at.address);
            let step = match rule {
                Rule::Step(step) => step,
                Rule::Root(_) => return Stop::Root,
                Rule::Unknown => return Stop::Lost,
            };
            if step.lacks_a_register(at) {
                return Stop::Lacking(step.function, at);
            }
            let Some(caller) = step.caller(at, memory) else { return Stop::Lost };
            at = caller;
        }
        Stop::Root
    }

    /// Goes on from the nearest saved pair of a frame pointer and a return address that leads all
    /// the way to the root. Pairs left over from earlier calls can do so too, so the first attempt
    /// passes over calls that are known to have gone to another function than `callee`.
    fn search(&mut self, from: Position, callee: Option<usize>, memory: Memory<'_>) -> bool {
        let known = self.addresses.len();
        for pair in (from.stack..).step_by(WORD).take(SEARCHED_WORDS) {
            let (Some(frame), Some(address)) = (memory(pair), memory(pair + WORD)) else { break };
            let address = address & ADDRESS_BITS;
            if !matches!(self.rule(address), Rule::Step(_))
                || callee.is_some_and(|callee| !may_have_called(address, callee, memory))
            {
                continue;
            }
            let caller =
                Position { address, stack: pair + 2 * WORD, frame: Some(frame), link: None };
            if matches!(self.walk(caller, memory), Stop::Root) {
                return true;
            }
            self.addresses.truncate(known);
        }
        false
    }
}

/// Whether the instruction before `return_address` can be a call of `function`.
#[cfg(target_arch = "x86_64")]
fn may_have_called(return_address: usize, function: usize, memory: Memory<'_>) -> bool {
    let Some(code) = memory(return_address - WORD) else { return false };
    let target = return_address.wrapping_add_signed((code as isize) >> 32);
    match code.to_le_bytes() {
        // A direct call, perhaps of a stub that starts with a jump through the offset table.
        [_, _, _, 0xe8, ..] => {
            let is_stub = |code: usize| matches!(code.to_le_bytes(), [0xff, 0x25, ..]);
            target == function || memory(target).is_some_and(is_stub)
        }
        [_, _, 0xff, 0x15, ..] => memory(target) == Some(function),
        // A call through a register or an operand, whose opcode is among the last seven bytes.
        bytes => bytes[1..].windows(2).any(|pair| pair[0] == 0xff && pair[1] & 0x38 == 0x10),
    }
}

/// Whether the instruction before `return_address` is a call. A leaf function leaves no pair, so
/// it need not be a call of the function at hand.
#[cfg(target_arch = "aarch64")]
fn may_have_called(return_address: usize, _: usize, memory: Memory<'_>) -> bool {
    let is_call = |code: usize| code >> 26 == 0b10_0101 || code >> 10 == 0x35_8fc0;
    memory(return_address - WORD).is_some_and(|code| is_call(code >> 32))
}
