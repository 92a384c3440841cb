//! glibc's private symbols, and the tables in which it describes its structures to debuggers.

use std::ffi::{CStr, c_void};
use std::mem;

use crate::context::arch;
use crate::context::error::{StartError, require};

/// glibc itself, so that a preloaded library cannot stand in for what we look up.
pub struct Glibc(*mut c_void);

/// A field, as described to debuggers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Field {
    pub bits: u32,
    pub count: u32,
    pub offset: u32,
}

impl Glibc {
    pub fn open() -> Result<Self, StartError> {
        // SAFETY: this loads nothing.
        let handle =
            unsafe { libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        require(!handle.is_null(), "glibc is not loaded as libc.so.6")?;
        Ok(Self(handle))
    }

    /// What `name` means to the main program, which may not be glibc's. `T` is as for [`Self::symbol`].
    pub unsafe fn programs_symbol<T>(name: &CStr) -> Result<T, StartError> {
        // SAFETY: this loads nothing, and the caller vouches for `T`.
        unsafe { Self(libc::dlopen(std::ptr::null(), libc::RTLD_LAZY)).symbol(name) }
    }

    /// `T` must be a pointer to what `name` is.
    pub unsafe fn symbol<T>(&self, name: &CStr) -> Result<T, StartError> {
        // SAFETY: the handle is open, and the caller vouches for `T`.
        unsafe {
            let address = libc::dlsym(self.0, name.as_ptr());
            if address.is_null() {
                libc::dlerror();
                let version = CStr::from_ptr(libc::gnu_get_libc_version()).to_string_lossy();
                let name = name.to_string_lossy();
                return Err(StartError::Unsupported(format!("glibc {version} lacks {name}")));
            }
            Ok(mem::transmute_copy(&address))
        }
    }

    pub unsafe fn field(&self, name: &CStr) -> Result<Field, StartError> {
        // SAFETY: the caller names a field's description.
        unsafe { self.symbol::<&Field>(name).copied() }
    }

    pub unsafe fn offset(&self, name: &CStr) -> Result<usize, StartError> {
        // SAFETY: the caller names a field's description.
        unsafe { Ok(self.field(name)?.offset as usize) }
    }

    pub unsafe fn thread_local(&self, name: &CStr) -> Result<isize, StartError> {
        // SAFETY: only the address is taken.
        unsafe { self.symbol(name).map(relative) }
    }
}

/// The offset of `address` from the thread pointer.
pub fn relative(address: usize) -> isize {
    address.wrapping_sub(arch::thread_pointer() as usize) as isize
}
