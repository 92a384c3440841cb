//! Finds libc's functions at run time: those whose names this crate takes over, and private ones.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

/// The next definition of a symbol: libc's, or that of a preloaded library.
pub(crate) struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    pub(crate) const fn new(name: &'static CStr) -> Next {
        Next { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    /// `None` if this libc is too old to have the function. Async-signal-safe once it has been found.
    #[inline]
    pub(crate) fn address(&self) -> Option<*mut c_void> {
        let known = self.address.load(Relaxed);
        if known.is_null() { self.look_up() } else { Some(known) }
    }

    /// # Safety
    /// `F` is the function's type.
    #[inline]
    pub(crate) unsafe fn get<F>(&self) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
        // SAFETY: the caller's promise.
        self.address().map(|address| unsafe { mem::transmute_copy(&address) })
    }

    #[cold]
    fn look_up(&self) -> Option<*mut c_void> {
        // SAFETY: the name is a C string, and `dlerror` only discards the message of a failure.
        unsafe {
            let address = libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr());
            if address.is_null() {
                libc::dlerror();
                return None;
            }
            self.address.store(address, Relaxed);
            Some(address)
        }
    }
}

#[cfg(intercept)]
pub(crate) static SYSCALL: Next = Next::new(c"syscall");

/// libc's `syscall`.
#[cfg(intercept)]
#[inline]
pub(crate) fn syscall() -> unsafe extern "C-unwind" fn(libc::c_long, ...) -> libc::c_long {
    // SAFETY: that is its type.
    unsafe { mem::transmute(SYSCALL.address().expect("every libc has `syscall`")) }
}
