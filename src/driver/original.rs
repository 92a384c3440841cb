//! Reaches the libc functions whose names the `intercept` feature takes over.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The next definition of a symbol: libc's, or that of a preloaded library.
pub(crate) struct Original {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Original {
    /// `name` ends with a zero byte.
    pub(crate) const fn new(name: &'static str) -> Original {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("not a C string") };
        Original { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    /// `None` if this libc is too old to have the function. Async-signal-safe once it has been found.
    #[inline]
    pub(crate) fn address(&self) -> Option<*mut c_void> {
        let known = self.address.load(Relaxed);
        if known.is_null() { self.look_up() } else { Some(known) }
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

pub(crate) static SYSCALL: Original = Original::new("syscall\0");

/// libc's `syscall`.
#[inline]
pub(crate) fn syscall() -> unsafe extern "C-unwind" fn(libc::c_long, ...) -> libc::c_long {
    // SAFETY: that is its type.
    unsafe { std::mem::transmute(SYSCALL.address().expect("every libc has `syscall`")) }
}
