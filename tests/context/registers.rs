//! The processor's modes are private to a thread, and inherited from the one that spawns it.

use std::arch::asm;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use test_support::isolated;
use vstd::thread;

use crate::support::{change_carrier, on_thread};

unsafe extern "C" {
    fn fesetround(mode: c_int) -> c_int;
}

/// `change` must alter what `read` returns, and be harmless to code that does no arithmetic.
fn assert_private_and_inherited(read: fn() -> u64, change: fn()) {
    const MOMENT: Duration = Duration::from_millis(1);
    let waits: [fn(); 5] = [
        thread::yield_now,
        || thread::sleep(MOMENT),
        || thread::park_timeout(MOMENT),
        || on_thread(|| ()),
        change_carrier,
    ];
    // With one processor, the threads are sure to meet on a carrier and to share stacks.
    isolated(&[("VSTD_PARALLELISM", "1")], || {
        let usual = read();
        // This starts the runtime, whose own threads must not hand the mode on.
        let from_an_os_thread = std::thread::spawn(move || {
            change();
            (read(), on_thread(read))
        });
        let (changed, inherited) = from_an_os_thread.join().unwrap();
        assert_ne!(changed, usual);
        assert_eq!(inherited, changed, "inherited from an OS thread");
        assert_eq!(on_thread(read), usual, "left by the thread that started the runtime");

        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    assert_eq!(read(), usual, "leaked to a neighbour");
                    thread::yield_now();
                }
            });
            let changer = scope.spawn(|| {
                let earlier = thread::spawn(read);
                change();
                assert_eq!(earlier.join().unwrap(), usual, "inherited after the spawn");
                for wait in waits {
                    wait();
                    assert_eq!(read(), changed, "lost in a wait");
                }
                assert_eq!(on_thread(|| on_thread(read)), changed, "inherited twice");
                assert_eq!(std::thread::spawn(read).join().unwrap(), changed, "given to std");
            });
            let result = changer.join();
            done.store(true, SeqCst);
            result.unwrap();
        });

        on_thread(|| {
            for _ in 0..20 {
                on_thread(change);
                assert_eq!(
                    (read(), on_thread(read)),
                    (usual, usual),
                    "left by a thread that ended"
                );
            }
        });
    });
}

#[test]
fn the_rounding_mode_is_the_thread_s_own() {
    const UPWARD: c_int = if cfg!(target_arch = "x86_64") { 0x800 } else { 0x40_0000 };
    // SAFETY: the thread does no arithmetic that depends on it.
    assert_private_and_inherited(arch::mode, || assert_eq!(unsafe { fesetround(UPWARD) }, 0));
}

#[test]
fn flushing_to_zero_is_the_thread_s_own() {
    assert_private_and_inherited(arch::mode, arch::flush_to_zero);
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use super::asm;

    pub fn mode() -> u64 {
        let control;
        // SAFETY: only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) control) };
        control
    }

    pub fn flush_to_zero() {
        // SAFETY: the thread does no arithmetic that depends on it.
        unsafe { asm!("msr fpcr, {}", in(reg) mode() | 1 << 24) };
    }
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::io::{self, Write};

    use super::{asm, assert_private_and_inherited, c_int};

    const DIVIDED_BY_ZERO: c_int = 4;

    fn controls() -> (u32, u16) {
        let (mut sse, mut x87) = (0u32, 0u16);
        // SAFETY: stores to the two variables.
        unsafe { asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &mut sse, in(reg) &mut x87) };
        (sse, x87)
    }

    /// Leaves out the flag for an inexact result, which almost any arithmetic sets.
    pub fn mode() -> u64 {
        let (sse, x87) = controls();
        u64::from(sse & !0x20) << 16 | u64::from(x87)
    }

    pub fn flush_to_zero() {
        // SAFETY: the thread does no arithmetic that depends on it.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(controls().0 | 0x8040)) };
    }

    #[test]
    fn the_x87_precision_is_the_thread_s_own() {
        // SAFETY: the thread does no x87 arithmetic.
        let single = || unsafe { asm!("fldcw [{}]", in(reg) &(controls().1 & !0x300)) };
        assert_private_and_inherited(mode, single);
    }

    #[test]
    fn exception_flags_are_the_thread_s_own() {
        // SAFETY: the exception is masked, so this only sets its flag.
        assert_private_and_inherited(mode, || unsafe {
            asm!("divsd {}, {}", inout(xmm_reg) 1.0f64 => _, in(xmm_reg) 0.0f64);
        });
    }

    #[test]
    fn trap_masks_are_the_thread_s_own() {
        unsafe extern "C" {
            fn feenableexcept(exceptions: c_int) -> c_int;
        }
        // SAFETY: the thread does not divide by zero.
        let unmask = || assert_ne!(unsafe { feenableexcept(DIVIDED_BY_ZERO) }, -1);
        assert_private_and_inherited(mode, unmask);
    }

    #[test]
    fn the_rights_to_protection_keys_are_the_thread_s_own() {
        fn rights() -> u64 {
            let rights: u32;
            // SAFETY: the processor has the instruction.
            unsafe { asm!("rdpkru", in("ecx") 0, out("eax") rights, out("edx") _) };
            rights.into()
        }
        fn change_the_last_key() {
            // SAFETY: as above, and no memory has that key.
            unsafe {
                asm!("wrpkru", in("eax") rights() as u32 ^ 1 << 31, in("ecx") 0, in("edx") 0)
            };
        }
        const KEYS_ARE_ENABLED: u32 = 1 << 4;
        if std::arch::x86_64::__cpuid_count(7, 0).ecx & KEYS_ARE_ENABLED == 0 {
            // Written directly: the runner captures `eprintln!`.
            return writeln!(io::stderr(), "skipped: this CPU has no protection keys").unwrap();
        }
        assert_private_and_inherited(rights, change_the_last_key);
    }
}
