//! Tells a child process from its parent, however it was made.
//!
//! `_Fork` and `clone` run no fork handlers. But the kernel gives every child zeros for the memory
//! that is marked `MADV_WIPEONFORK`. A handler does the same where that advice is ignored.

use std::ops::Deref;
#[cfg(virtual_threads)]
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// Fills whole pages, of any size that the target has.
#[cfg_attr(all(linux_kernel, target_arch = "x86_64"), repr(C, align(4096)))]
#[cfg_attr(all(linux_kernel, not(target_arch = "x86_64")), repr(C, align(65536)))]
pub(crate) struct Wiped<T>(T);

impl<T> Wiped<T> {
    /// # Safety
    /// `value` is all zeros. No thread that forks relies on it keeping any other value.
    pub(crate) const unsafe fn new(value: T) -> Self {
        Self(value)
    }

    /// From now on, each child finds the value as it was at first.
    #[cfg(linux_kernel)]
    pub(crate) fn wipe_in_children(&'static self) {
        let start = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the pages hold nothing else, and `new` has the promise that zeros will do.
        unsafe { libc::madvise(start, size_of::<Self>(), libc::MADV_WIPEONFORK) };
    }
}

impl<T> Deref for Wiped<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

// SAFETY: false is zero, and the readers expect the change.
#[cfg(virtual_threads)]
static HAS_CARRIERS: Wiped<AtomicBool> = unsafe { Wiped::new(AtomicBool::new(false)) };
#[cfg(virtual_threads)]
static LINE_HAS_CARRIERS: AtomicBool = AtomicBool::new(false);
// SAFETY: zero only makes the next reader ask the kernel.
#[cfg(virtual_threads)]
static OWNER: Wiped<AtomicU32> = unsafe { Wiped::new(AtomicU32::new(0)) };

/// Makes this the one process that can run virtual threads. A child that is forked before this call
/// can make it for itself.
#[cfg(virtual_threads)]
pub(crate) fn claim() {
    HAS_CARRIERS.wipe_in_children();
    HAS_CARRIERS.store(true, Relaxed);
    LINE_HAS_CARRIERS.store(true, std::sync::atomic::Ordering::Release);
}

/// Whether this very process has called [`claim`].
#[cfg(virtual_threads)]
#[inline(always)]
pub(crate) fn has_claimed() -> bool {
    HAS_CARRIERS.load(Relaxed)
}

/// Whether an ancestor of this process has called [`claim`].
#[inline]
pub(crate) fn is_child() -> bool {
    #[cfg(not(virtual_threads))]
    return false;
    #[cfg(virtual_threads)]
    {
        LINE_HAS_CARRIERS.load(std::sync::atomic::Ordering::Acquire) && !HAS_CARRIERS.load(Relaxed)
    }
}

/// For the fork handler.
#[cfg(virtual_threads)]
pub(crate) fn note_fork() {
    HAS_CARRIERS.store(false, Relaxed);
    OWNER.store(0, Relaxed);
}

/// Differs in each child, also in one that shares its parent's memory. Costs a system call.
pub(crate) fn process_id() -> u32 {
    if cfg!(unix) { std::process::id() } else { 0 }
}

/// Like [`process_id`], but only the first call asks the kernel: a thread in a sandbox may not be allowed
/// to. A child that shares its parent's memory gets the parent's id.
#[inline]
pub(crate) fn owner_of_memory() -> u32 {
    cfg_select! {
        virtual_threads => {
            if OWNER.load(Relaxed) == 0 {
                std::hint::cold_path();
                OWNER.wipe_in_children();
                OWNER.store(process_id(), Relaxed);
            }
            OWNER.load(Relaxed)
        }
        _ => process_id(),
    }
}

/// Has `handler`, which must be async-signal-safe, run in each child of `fork`.
#[cfg(linux_kernel)]
pub(crate) fn in_each_child(handler: extern "C" fn()) {
    // SAFETY: the handler is a safe function.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Declares a static that has `$register` called before `main`. Some code must refer to it, or a
/// linker may drop it.
///
/// A child runs its handlers in the order of registration, and a program's own may unlock a mutex
/// whose waiters stayed behind. So ours come first.
#[cfg(linux_kernel)]
macro_rules! before_main {
    ($name:ident, $register:expr) => {
        // SAFETY: the loader calls each entry of this section as a C function, and this one is.
        #[unsafe(link_section = ".init_array.00101")]
        #[used]
        static $name: extern "C" fn() = {
            extern "C" fn register() {
                let register: fn() = $register;
                register();
            }
            register
        };
    };
}
#[cfg(linux_kernel)]
pub(crate) use before_main;
