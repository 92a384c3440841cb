//! Reads the call frame information of the loaded modules.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::{ptr, slice};

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindSection,
};

const IS_X86: bool = cfg!(target_arch = "x86_64");
const STACK_POINTER: Register = if IS_X86 { gimli::X86_64::RSP } else { gimli::AArch64::SP };
const FRAME_POINTER: Register = if IS_X86 { gimli::X86_64::RBP } else { gimli::AArch64::X29 };

/// How to get from a frame to its caller's.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Step(Step),
    /// The thread's first frame. The switch's trampoline counts as one, as does a signal's.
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

struct Module<'a>(&'a libc::dl_phdr_info);

impl<'a> Module<'a> {
    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the loader describes a module that is loaded.
        let headers = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            start..start + header.p_memsz as usize
        })
    }

    /// The bytes from `address` to the end of its segment.
    fn bytes_from(&self, address: usize) -> Option<&'a [u8]> {
        let end = self.segments(libc::PT_LOAD).find(|segment| segment.contains(&address))?.end;
        // SAFETY: the segment is mapped, and callers ask only for tables, which are constant.
        Some(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), end - address) })
    }

    fn rule(&self, instruction: u64) -> Option<Rule> {
        let index_at = self.segments(libc::PT_GNU_EH_FRAME).next()?.start;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_at as u64);
        let index = EhFrameHdr::new(self.bytes_from(index_at)?, NativeEndian);
        let index = index.parse(&bases, size_of::<usize>() as u8).ok()?;
        let section_at = index.eh_frame_ptr().direct().ok()?;
        let bases = bases.set_eh_frame(section_at);
        let mut section = EhFrame::new(self.bytes_from(section_at as usize)?, NativeEndian);
        if !IS_X86 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        let table = index.table()?;
        let entry = table.fde_for_address(&section, &bases, instruction, EhFrame::cie_from_offset);
        let entry = entry.ok()?;
        let mut context = UnwindContext::new();
        let row =
            entry.unwind_info_for_address(&section, &bases, &mut context, instruction).ok()?;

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
}

/// Calls `f` with the module that holds `address`, which cannot be unloaded meanwhile.
fn with_module<R>(address: usize, f: impl Fn(Module<'_>) -> R) -> Option<R> {
    type Visitor<'a> = &'a mut dyn FnMut(Module<'_>) -> bool;

    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        with: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the visitor that it was given.
        unsafe { (*with.cast::<Visitor<'_>>())(Module(&*info)).into() }
    }

    let mut result = None;
    let mut visitor: Visitor<'_> = &mut |module| {
        if module.segments(libc::PT_LOAD).any(|segment| segment.contains(&address)) {
            result = Some(f(module));
        }
        result.is_some()
    };
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
    result
}

pub(super) fn rule_for(address: usize) -> Rule {
    let instruction = address.wrapping_sub(1);
    let rule = with_module(instruction, |module| module.rule(instruction as u64));
    rule.flatten().unwrap_or(Rule::Unknown)
}

/// Whether `address` is in the C library, or in the kernel's own page of code.
pub(super) fn is_system(address: usize) -> bool {
    let is_system = |module: Module<'_>| {
        // SAFETY: the loader gives every module a name, if only an empty one.
        let name = unsafe { CStr::from_ptr(module.0.dlpi_name) }.to_string_lossy();
        ["/libc.so", "/libpthread.so", "/ld-linux", "linux-vdso"].iter().any(|it| name.contains(it))
    };
    with_module(address, is_system) == Some(true)
}
