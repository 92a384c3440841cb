//! Reads a new thread's attributes.

use std::ffi::c_int;
use std::mem::{self, MaybeUninit};
use std::ptr;

use libc::{pthread_attr_t, sigset_t};

use crate::sys::mapping::page_size;
use crate::sys::os_thread;
use crate::sys::symbol::Next;

/// The attributes of a thread that can be virtual.
#[derive(Clone, Copy)]
pub(super) struct Attributes {
    pub(super) stack_size: usize,
    pub(super) is_detached: bool,
}

unsafe extern "C" {
    fn pthread_getattr_default_np(attributes: *mut pthread_attr_t) -> c_int;
    fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: *mut c_int) -> c_int;
}

/// `None` if they ask for what only an OS thread has.
///
/// # Safety
/// `given` is initialised, or null for the process's defaults.
pub(super) unsafe fn read(given: *const pthread_attr_t) -> Option<Attributes> {
    // SAFETY: the caller's promise. The defaults are read only once they have been written.
    unsafe {
        if !given.is_null() {
            return read_given(given);
        }
        let mut defaults = MaybeUninit::uninit();
        (pthread_getattr_default_np(defaults.as_mut_ptr()) == 0).then_some(())?;
        let attributes = read_given(defaults.as_ptr());
        libc::pthread_attr_destroy(defaults.as_mut_ptr());
        attributes
    }
}

unsafe fn read_given(given: *const pthread_attr_t) -> Option<Attributes> {
    type GetMask = unsafe extern "C" fn(*const pthread_attr_t, *mut sigset_t) -> c_int;
    static GET_MASK: Next = Next::new(c"pthread_attr_getsigmask_np");

    let (mut stack, mut len, mut stack_size, mut guard) = (ptr::null_mut(), 0, 0, 0);
    let mut state = 0;
    // SAFETY: the attributes are initialised, each output is valid, and that is the function's type.
    let needs_kernel = unsafe {
        libc::pthread_attr_getstack(given, &mut stack, &mut len);
        libc::pthread_attr_getstacksize(given, &mut stack_size);
        libc::pthread_attr_getguardsize(given, &mut guard);
        pthread_attr_getdetachstate(given, &mut state);
        os_thread::has_own_scheduling(given)
            || GET_MASK.get::<GetMask>().is_some_and(|get| get(given, &mut mem::zeroed()) == 0)
    };
    // glibc keeps the top of a stack that the caller supplies.
    let can_be_virtual = stack.addr().wrapping_add(len) == 0
        && stack_size <= isize::MAX as usize
        && guard <= page_size()
        && !needs_kernel;
    let is_detached = state == libc::PTHREAD_CREATE_DETACHED;
    can_be_virtual.then_some(Attributes { stack_size, is_detached })
}
