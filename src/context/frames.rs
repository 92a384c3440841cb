//! Reads the call frame information of the loaded modules.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow,
};

use crate::sys::modules::{Module, with_holder, with_holder_unlocked};

const IS_X86: bool = cfg!(target_arch = "x86_64");
const STACK_POINTER: Register = if IS_X86 { gimli::X86_64::RSP } else { gimli::AArch64::SP };
const FRAME_POINTER: Register = if IS_X86 { gimli::X86_64::RBP } else { gimli::AArch64::X29 };

/// aarch64 may sign a return address in the bits above these.
pub(crate) const ADDRESS_BITS: usize = if IS_X86 { usize::MAX } else { (1 << 48) - 1 };

/// Reads the word at an address, if it can be read.
pub(crate) type Memory<'a> = &'a mut dyn FnMut(usize) -> Option<usize>;

/// The registers in one frame, as far as they are known.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub address: usize,
    pub stack: usize,
    pub frame: Option<usize>,
    pub link: Option<usize>,
}

/// How to get from a frame to its caller's.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    Step(Step),
    /// The thread's first frame, with its function. A signal's trampoline counts as one.
    Root(usize),
    Unknown,
}

/// The caller's stack pointer is `offset` above one of this frame's pointers. The rest is relative
/// to that.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub function: usize,
    pub from_frame_pointer: bool,
    pub offset: isize,
    /// Absent while it is still in the link register.
    pub return_address: Option<isize>,
    /// Absent if this frame leaves it as it was.
    pub frame_pointer: Option<isize>,
}

impl Step {
    fn base(self, at: Position) -> Option<usize> {
        if self.from_frame_pointer { at.frame } else { Some(at.stack) }
    }

    /// Whether it needs a register that is not known.
    pub(crate) fn lacks_a_register(self, at: Position) -> bool {
        self.base(at).is_none() || (self.return_address.is_none() && at.link.is_none())
    }

    /// The caller's frame, if that lies no lower on the stack.
    pub(crate) fn caller(self, at: Position, memory: Memory<'_>) -> Option<Position> {
        let stack = self.base(at)?.wrapping_add_signed(self.offset);
        let mut saved = |offset| memory(stack.wrapping_add_signed(offset));
        let address = self.return_address.map_or(at.link, &mut saved)? & ADDRESS_BITS;
        let frame = self.frame_pointer.map_or(at.frame, saved);
        (stack >= at.stack).then_some(Position { address, stack, frame, link: None })
    }
}

/// Keeps gimli from allocating.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 48];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

fn rule_in(module: Module<'_>, instruction: u64) -> Option<Rule> {
    // SAFETY: it is asked only for tables, which are constant.
    let bytes_from = |address| unsafe { module.bytes_from(address) };
    let index_at = module.segments(libc::PT_GNU_EH_FRAME).next()?.start;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_at as u64);
    let index = EhFrameHdr::new(bytes_from(index_at)?, NativeEndian);
    let index = index.parse(&bases, size_of::<usize>() as u8).ok()?;
    let section_at = index.eh_frame_ptr().direct().ok()?;
    let bases = bases.set_eh_frame(section_at);
    let mut section = EhFrame::new(bytes_from(section_at as usize)?, NativeEndian);
    if !IS_X86 {
        section.set_vendor(gimli::Vendor::AArch64);
    }
    let table = index.table()?;
    let entry = table.fde_for_address(&section, &bases, instruction, EhFrame::cie_from_offset);
    let entry = entry.ok()?;
    let mut context = UnwindContext::<_, OnStack>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, instruction).ok()?;

    let return_address = row.register(entry.cie().return_address_register());
    if entry.is_signal_trampoline() || return_address == Some(RegisterRule::Undefined) {
        return Some(Rule::Root(entry.initial_address() as usize));
    }
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let saved_at = |rule| match rule {
        Some(RegisterRule::Offset(offset)) => Some(offset as isize),
        _ => None,
    };
    [STACK_POINTER, FRAME_POINTER].contains(&register).then_some(Rule::Step(Step {
        function: entry.initial_address() as usize,
        from_frame_pointer: register == FRAME_POINTER,
        offset: offset as isize,
        return_address: saved_at(return_address),
        frame_pointer: saved_at(row.register(FRAME_POINTER)),
    }))
}

/// The rule for a return address. Takes the loader's lock.
pub(crate) fn rule_for(address: usize) -> Rule {
    let instruction = address.wrapping_sub(1);
    let rule = with_holder(instruction, |module| rule_in(module, instruction as u64));
    rule.flatten().unwrap_or(Rule::Unknown)
}

/// Like [`rule_for`], but takes no lock and allocates nothing.
///
/// # Safety
/// As for [`with_holder_unlocked`].
pub(super) unsafe fn rule_for_unlocked(address: usize) -> Rule {
    let instruction = address.wrapping_sub(1);
    let rule_in = |module: Module<'_>| rule_in(module, instruction as u64);
    // SAFETY: the caller's promise.
    unsafe { with_holder_unlocked(instruction, rule_in) }.flatten().unwrap_or(Rule::Unknown)
}
