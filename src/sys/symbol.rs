//! Finds libc's functions at run time: those whose names this crate takes over, and private ones.

use std::cell::Cell;
use std::ffi::{CStr, c_long, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8};
use std::{mem, ptr};

use super::modules;

/// The next definition of a symbol: libc's, or that of a preloaded library.
pub(crate) struct Next {
    name: &'static CStr,
    version: Option<&'static CStr>,
    address: AtomicPtr<c_void>,
}

impl Next {
    pub(crate) const fn new(name: &'static CStr) -> Next {
        Next { name, version: None, address: AtomicPtr::new(ptr::null_mut()) }
    }

    /// For a function that has had several forms, of which glibc before 2.36 would find the oldest.
    /// A target on which it lacks that `version` has only one.
    pub(crate) const fn of_version(mut self, version: &'static CStr) -> Next {
        self.version = Some(version);
        self
    }

    /// `None` until it has been found.
    #[inline(always)]
    pub(crate) fn known(&self) -> Option<*mut c_void> {
        Some(self.address.load(Relaxed)).filter(|address| !address.is_null())
    }

    /// `None` if this libc is too old to have the function. Async-signal-safe once it has been found.
    #[inline]
    pub(crate) fn address(&self) -> Option<*mut c_void> {
        self.known().or_else(|| self.look_up())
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
        if IS_LOOKING.replace(true) {
            return None;
        }
        let (next, name) = (libc::RTLD_NEXT, self.name.as_ptr());
        // SAFETY: the names are C strings, and `dlerror` only discards the message of a failure.
        let address = unsafe {
            let versioned = self.version.map(|version| libc::dlvsym(next, name, version.as_ptr()));
            let address =
                versioned.filter(|it| !it.is_null()).unwrap_or_else(|| libc::dlsym(next, name));
            if address.is_null() {
                libc::dlerror();
            }
            address
        };
        IS_LOOKING.set(false);
        self.address.store(address, Relaxed);
        self.known()
    }
}

thread_local!(static IS_LOOKING: Cell<bool> = const { Cell::new(false) });

/// Whether the caller is an allocator that a lookup has called, so that no other can be made.
///
/// Before glibc 2.34 a thread's first `dlsym` allocates, and jemalloc calls libc as it starts.
pub(crate) fn is_looking() -> bool {
    IS_LOOKING.get()
}

/// Whether this crate's definition of `name` is the one that other modules find.
pub(crate) fn is_ours(name: &CStr) -> bool {
    // SAFETY: the name is a C string.
    let first = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    modules::with_holder(ptr::from_ref(&SYSCALL).addr(), |own| own.contains(first.addr()))
        == Some(true)
}

/// Whether every module's calls reach this crate's definitions. A plugin's serve only itself.
/// Async-signal-safe after the first call.
#[inline]
pub(crate) fn are_ours_first() -> bool {
    static ANSWER: AtomicU8 = AtomicU8::new(0);
    #[cold]
    fn find_out() -> u8 {
        let is_ours = is_ours(c"syscall");
        ANSWER.store(1 + u8::from(is_ours), Relaxed);
        1 + u8::from(is_ours)
    }
    match ANSWER.load(Relaxed) {
        0 => find_out() == 2,
        answer => answer == 2,
    }
}

/// A name of C's, as [`Next::new`] takes it.
macro_rules! c_name {
    ($name:ident) => {
        const {
            let name = concat!(stringify!($name), "\0").as_bytes();
            let Ok(name) = std::ffi::CStr::from_bytes_with_nul(name) else { unreachable!() };
            name
        }
    };
}
pub(crate) use c_name;

pub(crate) static SYSCALL: Next = Next::new(c"syscall");

/// libc's `syscall`.
#[inline]
pub(crate) fn syscall() -> unsafe extern "C-unwind" fn(c_long, ...) -> c_long {
    // SAFETY: that is its type.
    unsafe { mem::transmute(SYSCALL.address().expect("every libc has `syscall`")) }
}
