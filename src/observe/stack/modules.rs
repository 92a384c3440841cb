//! Reads the call frame information of the loaded modules.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindSection,
};

use crate::sys::modules::{Module, with_holder};

const IS_X86: bool = cfg!(target_arch = "x86_64");
const STACK_POINTER: Register = if IS_X86 { gimli::X86_64::RSP } else { gimli::AArch64::SP };
const FRAME_POINTER: Register = if IS_X86 { gimli::X86_64::RBP } else { gimli::AArch64::X29 };

/// How to get from a frame to its caller's.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Step(Step),
    /// The thread's first frame. A signal's trampoline counts as one.
    Root,
    Unknown,
}

/// The caller's stack pointer is `offset` above one of this frame's pointers. The rest is relative
/// to that.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub function: usize,
    pub from_frame_pointer: bool,
    pub offset: isize,
    /// Absent while it is still in the link register.
    pub return_address: Option<isize>,
    /// Absent if this frame leaves it as it was.
    pub frame_pointer: Option<isize>,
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
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, instruction).ok()?;

    let return_address = row.register(entry.cie().return_address_register());
    if entry.is_signal_trampoline() || return_address == Some(RegisterRule::Undefined) {
        return Some(Rule::Root);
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

pub(super) fn rule_for(address: usize) -> Rule {
    let instruction = address.wrapping_sub(1);
    let rule = with_holder(instruction, |module| rule_in(module, instruction as u64));
    rule.flatten().unwrap_or(Rule::Unknown)
}

/// Whether `address` is in the C library, or in the kernel's own page of code.
pub(super) fn is_system(address: usize) -> bool {
    let is_system = |module: Module<'_>| {
        let name = module.name().to_string_lossy();
        ["/libc.so", "/libpthread.so", "/ld-linux", "linux-vdso"].iter().any(|it| name.contains(it))
    };
    with_holder(address, is_system) == Some(true)
}
