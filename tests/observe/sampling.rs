//! The signal that a dump borrows.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use test_support::{eventually, isolated};

use crate::*;

static IS_ARMED: AtomicBool = AtomicBool::new(false);
static SIGNALS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count(_: libc::c_int) {
    SIGNALS.fetch_add(1, Relaxed);
}

/// Installs a handler as the buffer for a sample is made: after the dump has found the signal
/// unused, and before it takes it.
struct Ambush;

#[global_allocator]
static ALLOCATOR: Ambush = Ambush;

// SAFETY: the memory is `System`'s.
unsafe impl GlobalAlloc for Ambush {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and the handler only counts.
        unsafe {
            if layout.size() == 256 << 10 && IS_ARMED.swap(false, Relaxed) {
                libc::signal(libc::SIGURG, count as *const () as libc::sighandler_t);
            }
            System.alloc(layout)
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn a_handler_that_is_installed_as_sampling_starts_is_kept() {
    if !sees_stacks_of_os_threads() {
        return;
    }
    isolated(&[], || {
        static STOP: AtomicBool = AtomicBool::new(false);
        spawn("spinner", || spin_until(&STOP));
        IS_ARMED.store(true, Relaxed);
        eventually("a sample is asked for", || {
            let _ = vstd::runtime::dump();
            !IS_ARMED.load(Relaxed)
        });
        // SAFETY: no preconditions.
        unsafe { libc::raise(libc::SIGURG) };
        assert_eq!(SIGNALS.load(Relaxed), 1);
    });
}
