//! The thread pointer, system calls, and the part of a TLS block that the CPU's ABI fixes.

pub(crate) use imp::*;

#[cfg(target_arch = "x86_64")]
mod imp {
    use std::arch::asm;

    macro_rules! jump {
        () => {
            "jmp"
        };
    }
    pub(crate) use jump;

    /// Calls the one operand, and jumps to the address that it returns. Arguments are lost.
    #[cfg(intercept)]
    macro_rules! detour {
        () => {
            "push rax; call {}; pop rcx; jmp rax"
        };
    }
    #[cfg(intercept)]
    pub(crate) use detour;

    const SELF: usize = 0x00;
    const MULTIPLE_THREADS: usize = 0x18;
    const STACK_GUARD: usize = 0x28;
    const POINTER_GUARD: usize = 0x30;
    const CET_FEATURES: usize = 0x48;

    /// Offsets of the words that are the same in every thread of a threaded process.
    pub const SHARED_WORDS: &[usize] =
        &[MULTIPLE_THREADS, STACK_GUARD, POINTER_GUARD, CET_FEATURES];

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
}

#[cfg(target_arch = "aarch64")]
mod imp {
    use std::arch::asm;

    macro_rules! jump {
        () => {
            "b"
        };
    }
    pub(crate) use jump;

    /// Calls the one operand, and jumps to the address that it returns. Arguments are lost.
    #[cfg(intercept)]
    macro_rules! detour {
        () => {
            "stp x29, x30, [sp, #-16]!; bl {}; ldp x29, x30, [sp], #16; mov x16, x0; br x16"
        };
    }
    #[cfg(intercept)]
    pub(crate) use detour;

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
}
