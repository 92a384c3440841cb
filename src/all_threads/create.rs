//! Starts a thread, and makes it virtual if it can be.

use std::ffi::{c_int, c_void};
use std::{io, ptr};

use libc::{pthread_attr_t, pthread_t};

use super::{attributes, readiness};
use crate::context::pthread::{self, Pthread};
use crate::context::routine::{self, Routine};
use crate::context::std_setup;
use crate::intercept::allocator;
use crate::per_thread::make_joinable;
use crate::rt::bind::pthread_cancel::{end_routine, enter_routine};
use crate::rt::spawn::pthread::spawn;
use crate::rt::thread::record::ThreadRef;
use crate::runtime;
use crate::sys::{os_thread, stderr};

/// What `pthread_create` returns, or `None` if the thread has to be an OS thread.
///
/// # Safety
/// As for `pthread_create`.
pub(super) unsafe fn create(
    id: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> Option<c_int> {
    let address = routine as usize;
    // The runtime's own code is pinned, and so is an allocator that it calls.
    if os_thread::is_insisted_on() || crate::rt::is_pinned() {
        readiness::note_routine(address);
        return None;
    }
    // SAFETY: the caller's promise.
    let attributes = unsafe { attributes::read(attributes) }?;
    let findings = readiness::wait()?;
    // Carriers need an allocator's locks, so the threads that tend it cannot wait for carriers.
    if allocator::owns(address) || runtime::keeps_on_os_thread(address, None) {
        return None;
    }

    let is_guarded_by_std = findings.std_guards_stacks && findings.std_routine == Some(address);
    let argument = argument.expose_provenance();
    let body = move || {
        if is_guarded_by_std {
            std_setup::expect();
        }
        let argument = ptr::with_exposed_provenance_mut(argument);
        // SAFETY: the caller's promise, and there are findings.
        unsafe { routine::run(routine, argument, enter_routine, end_routine) }.expose_provenance()
    };
    let announce = |pthread: Pthread, thread: &ThreadRef| {
        pthread.rename(pthread::own_name().unwrap_or_else(os_thread::name));
        if !attributes.is_detached {
            make_joinable(pthread, thread.clone());
        }
        // SAFETY: the caller's promise.
        unsafe { id.write(pthread.id()) };
    };
    match spawn(attributes.stack_size, address, runtime::start_for_spawn, announce, body) {
        Ok(is_virtual) => is_virtual.then_some(0),
        Err(error) => Some(report(&error)),
    }
}

/// A number cannot say which setting is wrong.
#[cold]
fn report(error: &io::Error) -> c_int {
    error.raw_os_error().unwrap_or_else(|| {
        stderr::warn(format_args!("cannot start a thread: {error}"));
        libc::EINVAL
    })
}
