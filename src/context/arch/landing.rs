//! The frames on either side of a pthread's own code. They are assembly, since Rust has no `setjmp`,
//! and since its frames may not be unwound in a build that aborts on panic.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};

/// Has room for a `__pthread_unwind_buf_t`.
#[repr(C, align(16))]
pub struct Landing([usize; 28]);

#[repr(C)]
pub struct Ending {
    pub value: *mut c_void,
    /// Zero if the routine has returned `value`.
    pub has_landed: usize,
}

pub type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

unsafe extern "C" {
    fn __sigsetjmp(landing: *mut Landing, saves_mask: c_int) -> c_int;
    fn __pthread_register_cancel(landing: *mut Landing);
    pub fn __pthread_unregister_cancel(landing: *mut Landing);
}

/// Registers `landing` as C's `pthread_cleanup_push` does, and calls `routine`. Unwinders take this
/// for the outermost frame, so an exception that nothing catches ends the process as on a pthread.
#[unsafe(naked)]
pub unsafe extern "C" fn call_with_landing(
    landing: *mut Landing,
    routine: Routine,
    argument: *mut c_void,
) -> Ending {
    cfg_select! {
        target_arch = "x86_64" => naked_asm!(
            ".cfi_startproc; .cfi_undefined rip",
            "push rbx; push r12; push r13; .cfi_adjust_cfa_offset 24",
            "mov rbx, rdi; mov r12, rsi; mov r13, rdx",
            "xor esi, esi; call {set}",
            "mov edx, eax; test eax, eax; jnz 2f",
            "mov rdi, rbx; call {register}",
            "mov rdi, r13; call r12",
            "xor edx, edx",
            "2: pop r13; pop r12; pop rbx; ret",
            ".cfi_endproc",
            set = sym __sigsetjmp,
            register = sym __pthread_register_cancel,
        ),
        target_arch = "aarch64" => naked_asm!(
            ".cfi_startproc; .cfi_undefined x30; bti c",
            "stp x29, x30, [sp, #-48]!; .cfi_def_cfa_offset 48; mov x29, sp",
            "stp x0, x1, [sp, #16]; str x2, [sp, #32]",
            "mov w1, wzr; bl {set}; bti j",
            "mov w1, w0; cbnz w0, 2f",
            "ldr x0, [sp, #16]; bl {register}",
            "ldp x16, x0, [sp, #24]; blr x16",
            "mov x1, xzr",
            "2: ldp x29, x30, [sp], #48; ret",
            ".cfi_endproc",
            set = sym __sigsetjmp,
            register = sym __pthread_register_cancel,
        ),
    }
}

/// A function of up to two arguments that passes them to the one operand, and then jumps with them
/// to the address that it returns.
#[cfg(target_arch = "x86_64")]
macro_rules! preface {
    () => {
        ".cfi_startproc; push rdi; .cfi_adjust_cfa_offset 8; push rsi; .cfi_adjust_cfa_offset 8
        push rax; .cfi_adjust_cfa_offset 8; call {}; pop rcx; .cfi_adjust_cfa_offset -8
        pop rsi; .cfi_adjust_cfa_offset -8; pop rdi; .cfi_adjust_cfa_offset -8
        jmp rax; .cfi_endproc"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! preface {
    () => {
        ".cfi_startproc; bti c
        stp x29, x30, [sp, #-32]!; .cfi_def_cfa_offset 32; .cfi_offset x29, -32; .cfi_offset x30, -24
        stp x0, x1, [sp, #16]; bl {}; mov x16, x0; ldp x0, x1, [sp, #16]
        ldp x29, x30, [sp], #32; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30
        br x16; .cfi_endproc"
    };
}
pub(crate) use preface;
