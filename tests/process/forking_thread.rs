//! A virtual thread that forks becomes a real one in the child.

use std::ffi::c_int;
use std::{mem, ptr};

use test_support::isolated;

use crate::support::on_thread;

/// Whether the kernel keeps the caller's own area for restartable sequences up to date.
fn has_rseq() -> bool {
    const CPU_ID: isize = 4;
    // SAFETY: where glibc has the symbol, it is the area's offset from the thread pointer.
    unsafe {
        let pointer: *const u8;
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer);
        let offset = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_offset".as_ptr()).cast::<isize>();
        offset
            .as_ref()
            .is_some_and(|at| pointer.offset(at + CPU_ID).cast::<i32>().read_volatile() >= 0)
    }
}

/// Whether a thread can be made with the scheduling that glibc has on record for the caller.
fn can_pass_on_its_scheduling() -> bool {
    extern "C" fn nothing(_: *mut libc::c_void) -> *mut libc::c_void {
        ptr::null_mut()
    }
    // SAFETY: each value is written before it is read.
    unsafe {
        let (mut thread, mut attributes) = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setinheritsched(&mut attributes, libc::PTHREAD_EXPLICIT_SCHED);
        libc::pthread_create(&mut thread, &attributes, nothing, ptr::null_mut()) == 0
            && libc::pthread_join(thread, ptr::null_mut()) == 0
    }
}

fn in_child(question: fn() -> bool) -> bool {
    // SAFETY: the child ends without returning.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(60);
            libc::_exit(c_int::from(question()));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert!(libc::WIFEXITED(status));
        libc::WEXITSTATUS(status) == 1
    }
}

#[test]
fn the_kernel_stops_writing_to_the_carrier_s_block() {
    isolated(&[], || assert_eq!(on_thread(|| in_child(has_rseq)), has_rseq()));
}

#[test]
fn it_has_a_real_scheduling_policy() {
    // qemu cannot start a thread in the child of a threaded process.
    if test_support::is_emulated() {
        return;
    }
    isolated(&[], || assert!(on_thread(|| in_child(can_pass_on_its_scheduling))));
}
