//! aarch64. Each place that a branch through a register can reach begins with `bti`.

use std::arch::{asm, naked_asm};

/// A function that only jumps to the one operand.
macro_rules! jump {
    () => {
        ".cfi_startproc; bti c; b {}; .cfi_endproc"
    };
}
pub(crate) use jump;

/// A function that calls the one operand, and jumps to the address that it returns. Arguments are lost.
#[cfg(intercept)]
macro_rules! detour {
    () => {
        ".cfi_startproc; bti c
        stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8
        bl {}
        ldp x29, x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30
        mov x16, x0; br x16; .cfi_endproc"
    };
}
#[cfg(intercept)]
pub(crate) use detour;

pub const CACHE_LINE: isize = 64;

/// The offset of the pointer to the dynamic thread vector.
pub const DTV: usize = 0;

/// Offsets of the words that are the same in every thread. Here glibc keeps them in globals.
pub const SHARED_WORDS: &[usize] = &[];

/// How far a block reaches below and above the thread pointer. Thread-locals lie above it,
/// and the descriptor, which starts at `at`, below.
pub fn extent(static_size: usize, _descriptor_size: usize, at: isize) -> (usize, usize) {
    (at.unsigned_abs(), static_size)
}

/// Whether returns are checked against a second stack, which the switch does not maintain.
pub fn has_shadow_stack() -> bool {
    const HWCAP_GCS: libc::c_ulong = 1 << 32;
    const PR_GET_SHADOW_STACK_STATUS: libc::c_int = 74;
    let mut status = 0u64;
    // SAFETY: the kernel writes one word.
    unsafe {
        libc::getauxval(libc::AT_HWCAP) & HWCAP_GCS != 0
            && libc::prctl(PR_GET_SHADOW_STACK_STATUS, &raw mut status, 0u64, 0u64, 0u64) == 0
            && status & 1 != 0
    }
}

pub fn can_set_directly() -> bool {
    true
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
            "svc 0",
            in("x8") number, inlateout("x0") arguments[0] as isize => result, in("x1") arguments[1],
            in("x2") arguments[2], in("x3") arguments[3], in("x4") arguments[4],
            in("x5") arguments[5], options(nostack),
        );
    }
    result
}

#[inline(always)]
pub fn thread_pointer() -> *mut u8 {
    let pointer;
    // SAFETY: this only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, preserves_flags)) };
    pointer
}

/// # Safety
/// `pointer` is a complete block that no other OS thread uses, and the calling function holds
/// no address of a thread-local.
#[inline(always)]
pub unsafe fn set_thread_pointer(pointer: *mut u8, _directly: bool) {
    // SAFETY: the caller's promise.
    unsafe { asm!("msr tpidr_el0, {}", in(reg) pointer, options(nostack, preserves_flags)) };
}

/// What glibc registers its restartable sequences with.
pub const RSEQ_SIGNATURE: u32 = 0xd428_bc00;

/// A module that says nothing of its stack does not get an executable one.
pub const EXECUTES_STACK_BY_DEFAULT: bool = false;

pub fn instruction_in(context: &libc::mcontext_t) -> usize {
    context.pc as usize
}

/// What a stack that is not running has on top, from the lowest address up.
#[repr(C, align(16))]
pub struct Saved {
    pub frame: usize,
    pub instruction: usize,
    x19: usize,
}

impl Saved {
    /// The frame that makes a switch call `start` with its `message` and `other`. It belongs at the
    /// very top of a stack that is aligned to 16 bytes.
    #[inline(always)]
    pub fn first(start: unsafe extern "C" fn(usize, *mut usize) -> !) -> Self {
        Self { frame: 0, instruction: root as *const () as usize + 4, x19: start as usize }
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
            "adr x30, 2f",
            "b {}",
            "2: bti j",
            sym exchange::<ENTERS>,
            inlateout("x0") message, in("x1") other,
            lateout("x20") _, lateout("x21") _, lateout("x22") _, lateout("x23") _, lateout("x24") _,
            lateout("x25") _, lateout("x26") _, lateout("x27") _, lateout("x28") _,
            clobber_abi("C"),
        );
    }
    message
}

/// A function of its own, because only that can describe each instruction to an unwinder. Both
/// stacks hold a [`Saved`] at the exchange, so one description fits either.
/// Each direction has a copy, so that its last jump is easy to predict.
#[unsafe(naked)]
unsafe extern "C" fn exchange<const ENTERS: bool>() {
    naked_asm!(
        ".cfi_startproc; bti c",
        "ldr x2, [x1]",
        "stp x29, x30, [sp, #-32]!; .cfi_def_cfa_offset 32; .cfi_offset x29, -32; .cfi_offset x30, -24",
        "str x19, [sp, #16]; .cfi_offset x19, -16",
        "mov x3, sp; str x3, [x1]",
        "mov sp, x2",
        "ldr x19, [sp, #16]; .cfi_restore x19",
        "ldp x29, x30, [sp], #32; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
        "br x30",
        ".cfi_endproc",
    )
}

/// The outermost frame of a virtual thread, at which an unwinder stops. It is entered after its first
/// instruction, since unwinders look just before a return address.
#[unsafe(naked)]
pub unsafe extern "C" fn root() {
    naked_asm!(
        ".cfi_startproc; .cfi_undefined x30",
        "nop; bti j",
        // A call that never returns would leave the CPU's stack of return addresses one off.
        "adr x30, 2f; mov x16, x19; br x16",
        "2: udf #0",
        ".cfi_endproc",
    )
}

/// The registers that a new thread inherits, and that calls leave as they are: the floating-point
/// modes and exception flags, and the rights to protection keys.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Modes {
    control: u32,
    status: u32,
    /// The kernel hands out eight keys, of four bits each.
    keys: u32,
}

macro_rules! read {
    ($register:literal) => {{
        let value: u64;
        // SAFETY: this only reads a register, or traps if there is none.
        unsafe { asm!(concat!("mrs {}, ", $register), out(reg) value, options(nostack)) };
        value as u32
    }};
}

impl Modes {
    /// Equal to no thread's.
    pub const UNKNOWN: Self = Self { control: u32::MAX, status: 0, keys: 0 };

    /// Whether the kernel has turned protection keys on.
    pub fn has_keys() -> bool {
        const HWCAP2_POE: libc::c_ulong = 1 << 63;
        // SAFETY: no preconditions.
        unsafe { libc::getauxval(libc::AT_HWCAP2) & HWCAP2_POE != 0 }
    }

    /// What a program starts with, but for the rights to keys, which are the caller's.
    pub fn initial(has_keys: bool) -> Self {
        Self { control: 0, status: 0, ..Self::present(has_keys) }
    }

    /// `has_keys` is what [`has_keys`](Self::has_keys) said, here and below.
    #[inline(always)]
    pub fn present(has_keys: bool) -> Self {
        let keys = if has_keys { read!("S3_3_C10_C2_4") } else { 0 };
        Self { control: read!("fpcr"), status: read!("fpsr"), keys }
    }

    #[inline(always)]
    pub fn capture(to: &std::cell::Cell<Self>, has_keys: bool) {
        to.set(Self::present(has_keys));
    }

    /// # Safety
    /// What runs next expects these modes.
    #[inline(never)]
    pub unsafe fn restore(self, has_keys: bool) {
        let now = Self::present(has_keys);
        // SAFETY: the caller's promise. The values came from these registers, which are slow to write.
        unsafe {
            if now.control != self.control {
                asm!("msr fpcr, {}", in(reg) u64::from(self.control), options(nostack));
            }
            if now.status != self.status {
                asm!("msr fpsr, {}", in(reg) u64::from(self.status), options(nostack));
            }
            if now.keys != self.keys {
                asm!("msr S3_3_C10_C2_4, {}; isb", in(reg) u64::from(self.keys), options(nostack));
            }
        }
    }
}
