//! x86-64.

use std::arch::{asm, naked_asm};
use std::cell::Cell;

/// A function that only jumps to the one operand.
macro_rules! jump {
    () => {
        ".cfi_startproc; jmp {}; .cfi_endproc"
    };
}
pub(crate) use jump;

/// A function that calls the one operand, and jumps to the address that it returns. Arguments are lost.
#[cfg(intercept)]
macro_rules! detour {
    () => {
        ".cfi_startproc; push rax; .cfi_adjust_cfa_offset 8; call {}
        pop rcx; .cfi_adjust_cfa_offset -8; jmp rax; .cfi_endproc"
    };
}
#[cfg(intercept)]
pub(crate) use detour;

const SELF: usize = 0x00;
/// The offset of the pointer to the dynamic thread vector.
pub const DTV: usize = 0x08;
const MULTIPLE_THREADS: usize = 0x18;
const STACK_GUARD: usize = 0x28;
const POINTER_GUARD: usize = 0x30;
const CET_FEATURES: usize = 0x48;

pub const CACHE_LINE: isize = 64;

/// Offsets of the words that are the same in every thread of a threaded process.
pub const SHARED_WORDS: &[usize] = &[MULTIPLE_THREADS, STACK_GUARD, POINTER_GUARD, CET_FEATURES];

/// How far a block reaches below and above the thread pointer. Thread-locals lie below it,
/// and the descriptor starts at it.
pub fn extent(static_size: usize, descriptor_size: usize, _at: isize) -> (usize, usize) {
    (static_size - descriptor_size, descriptor_size)
}

/// Whether returns are checked against a second stack, which the switch does not maintain.
pub fn has_shadow_stack() -> bool {
    // SAFETY: the word is part of the ABI's thread header.
    unsafe { thread_pointer().add(CET_FEATURES).cast::<u32>().read() & 2 != 0 }
}

/// Whether the kernel lets us set the thread pointer without a system call (Linux 5.9).
pub fn can_set_directly() -> bool {
    // SAFETY: no preconditions.
    unsafe { libc::getauxval(libc::AT_HWCAP2) & 2 != 0 }
}

/// Makes a system call with no frame of its own, and returns a negated `errno` on failure.
/// The kernel's defences leave the first return after it mispredicted, and each one after that.
///
/// # Safety
/// As for the call itself.
#[inline(always)]
pub unsafe fn syscall(number: libc::c_long, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result, in("rdi") arguments[0], in("rsi") arguments[1],
            in("rdx") arguments[2], in("r10") arguments[3], in("r8") arguments[4],
            in("r9") arguments[5], lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    result
}

#[inline(always)]
pub fn thread_pointer() -> *mut u8 {
    let pointer;
    // SAFETY: the ABI keeps a copy of the thread pointer in the word that it points to.
    unsafe {
        asm!("mov {}, fs:[{}]", out(reg) pointer, const SELF, options(nostack, preserves_flags));
    }
    pointer
}

/// # Safety
/// `pointer` is a complete block that no other OS thread uses, and the calling function holds
/// no address of a thread-local. `directly` implies [`can_set_directly`].
#[inline(always)]
pub unsafe fn set_thread_pointer(pointer: *mut u8, directly: bool) {
    const ARCH_SET_FS: usize = 0x1002;
    // SAFETY: the caller's promise.
    unsafe {
        if directly {
            asm!("wrfsbase {}", in(reg) pointer, options(nostack, preserves_flags));
        } else {
            syscall(libc::SYS_arch_prctl, [ARCH_SET_FS, pointer as usize, 0, 0, 0, 0]);
        }
    }
}

/// What glibc registers its restartable sequences with.
pub const RSEQ_SIGNATURE: u32 = 0x5305_3053;

/// A module that says nothing of its stack is taken to need an executable one.
pub const EXECUTES_STACK_BY_DEFAULT: bool = true;

pub fn instruction_in(context: &libc::mcontext_t) -> usize {
    context.gregs[libc::REG_RIP as usize] as usize
}

/// What a stack that is not running has on top, from the lowest address up.
#[repr(C)]
pub struct Saved {
    rbx: usize,
    pub frame: usize,
    pub instruction: usize,
}

impl Saved {
    /// The frame that makes a switch call `start` with its `message` and `other`. It belongs at the
    /// very top of a stack that is aligned to 16 bytes.
    #[inline(always)]
    pub fn first(start: unsafe extern "C" fn(usize, *mut usize) -> !) -> Self {
        Self { rbx: start as usize, frame: 0, instruction: root as *const () as usize + 1 }
    }
}

/// Exchanges the stack pointer with `*other`, and goes on where that stack left off. Returns the
/// message of the switch that comes back.
///
/// It only jumps. The CPU's stack of return addresses then still holds the calls of the thread that
/// left, and the next one has most likely made the same.
///
/// # Safety
/// `*other` points to a [`Saved`] on a stack that nothing else runs.
#[inline(always)]
pub unsafe fn switch<const ENTERS: bool>(mut message: usize, other: *mut usize) -> usize {
    // SAFETY: the caller's promise. Each register is either declared lost, or restored by `exchange`.
    unsafe {
        asm!(
            "lea rax, [rip + 2f]",
            "jmp {}",
            "2:",
            sym exchange::<ENTERS>,
            inlateout("rdi") message, in("rsi") other,
            lateout("r12") _, lateout("r13") _, lateout("r14") _, lateout("r15") _,
            clobber_abi("sysv64"),
        );
    }
    message
}

/// A function of its own, because only that can describe each instruction to an unwinder. Both
/// stacks hold a [`Saved`] at the exchange, so one description fits either. Returns to `rax`.
/// Each direction has a copy, so that its last jump is easy to predict.
#[unsafe(naked)]
unsafe extern "C" fn exchange<const ENTERS: bool>() {
    naked_asm!(
        ".cfi_startproc; .cfi_def_cfa rsp, 0; .cfi_register rip, rax",
        "mov rdx, [rsi]",
        "push rax; .cfi_adjust_cfa_offset 8; .cfi_offset rip, -8",
        "push rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16",
        "push rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -24",
        "mov [rsi], rsp",
        "mov rsp, rdx",
        "pop rbx; .cfi_adjust_cfa_offset -8; .cfi_restore rbx",
        "pop rbp; .cfi_adjust_cfa_offset -8; .cfi_restore rbp",
        "pop rax; .cfi_adjust_cfa_offset -8; .cfi_register rip, rax",
        "jmp rax",
        ".cfi_endproc",
    )
}

/// The outermost frame of a virtual thread, at which an unwinder stops. It is entered after its first
/// instruction, since unwinders look just before a return address.
#[unsafe(naked)]
pub unsafe extern "C" fn root() {
    naked_asm!(
        ".cfi_startproc; .cfi_undefined rip",
        "nop",
        // A call that never returns would leave the CPU's stack of return addresses one off.
        "lea rax, [rip + 2f]; push rax; jmp rbx",
        "2: ud2",
        ".cfi_endproc",
    )
}

/// The registers that a new thread inherits, and that calls leave as they are: the floating-point
/// modes, SSE's exception flags, and the rights to protection keys.
///
/// From the lowest bits up: 16 of MXCSR, 16 of the x87 control word, and PKRU. As one word they cost a
/// switch one comparison.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct Modes(u64);

impl Modes {
    /// Equal to no thread's, since some of these bits of the control word are always clear.
    pub const UNKNOWN: Self = Self(u64::MAX);

    /// Whether the kernel has turned protection keys on.
    pub fn has_keys() -> bool {
        use std::arch::x86_64::__cpuid_count;
        const OSPKE: u32 = 1 << 4;
        __cpuid_count(0, 0).eax >= 7 && __cpuid_count(7, 0).ecx & OSPKE != 0
    }

    /// What a program starts with, but for the rights to keys, which are the caller's.
    pub fn initial(has_keys: bool) -> Self {
        Self(Self::present(has_keys).0 & !u64::from(u32::MAX) | 0x037f_1f80)
    }

    /// `has_keys` is what [`has_keys`](Self::has_keys) said, here and below.
    #[inline(always)]
    pub fn present(has_keys: bool) -> Self {
        let modes = Cell::new(Self::default());
        Self::capture(&modes, has_keys);
        // By parts, since a load that spans two recent stores has to wait for both to reach the cache.
        let part = |index| modes.as_ptr().cast::<u16>().wrapping_add(index);
        // SAFETY: all three lie in `modes`.
        let (sse, x87, keys) = unsafe {
            (
                part(0).read_volatile(),
                part(1).read_volatile(),
                part(2).cast::<u32>().read_volatile(),
            )
        };
        Self(u64::from(keys) << 32 | u64::from(x87) << 16 | u64::from(sse))
    }

    /// Like [`present`](Self::present), for a caller that need not wait for the result. Without keys,
    /// their bits are zero.
    #[inline(always)]
    pub fn capture(to: &Cell<Self>, has_keys: bool) {
        let mut keys = 0_u32;
        // SAFETY: this writes only to `to`. `rdpkru` traps without keys.
        unsafe {
            asm!("stmxcsr [{0}]; fnstcw [{0} + 2]", in(reg) to.as_ptr(), options(nostack, preserves_flags));
            if has_keys {
                asm!("rdpkru", out("eax") keys, in("ecx") 0, out("edx") _, options(nostack, nomem));
            }
            to.as_ptr().cast::<u32>().add(1).write(keys);
        }
    }

    /// # Safety
    /// What runs next expects these modes.
    #[inline(never)]
    pub unsafe fn restore(self, has_keys: bool) {
        let fields =
            |Self(bits)| (u32::from(bits as u16), (bits >> 16) as u16, (bits >> 32) as u32);
        let ((sse, x87, keys), present) = (fields(self), fields(Self::present(has_keys)));
        // SAFETY: the caller's promise. The values came from these registers, which are slow to write.
        unsafe {
            if sse != present.0 {
                asm!("ldmxcsr [{}]", in(reg) &sse, options(nostack));
            }
            if x87 != present.1 {
                // Another thread's flags would trap as soon as they were unmasked.
                asm!("fnclex; fldcw [{}]", in(reg) &x87, options(nostack));
            }
            if has_keys && keys != present.2 {
                asm!("wrpkru", in("eax") keys, in("ecx") 0, in("edx") 0, options(nostack));
            }
        }
    }
}
