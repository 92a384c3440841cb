//! The kernel's name for a thread, which would otherwise go to its carrier.

use std::ffi::{c_char, c_long};
use std::{fs, slice};

use super::call::Call;
use crate::context::pthread::{self, Pthread};
use crate::rt::bind::pthread_cancel::in_call;
use crate::rt::inspect::capture;
use crate::rt::task::current;
use crate::sys::os_thread::{self, Name};

/// The start of the C string that is argument `at`, with one byte more than a name can have.
fn given(call: &Call, at: usize) -> &[u8] {
    let start = call.pointer::<c_char>(at);
    // SAFETY: the program has passed a string.
    unsafe { slice::from_raw_parts(start.cast(), libc::strnlen(start, size_of::<Name>())) }
}

/// `PR_SET_NAME`.
pub(super) fn set_own(call: Call) -> c_long {
    let Some(own) = Pthread::current().filter(|_| call.words[1] != 0) else { return call.pass() };
    own.rename(os_thread::padded(given(&call, 1)));
    if current::is_virtual() { 0 } else { call.pass() }
}

/// `PR_GET_NAME`.
pub(super) fn get_own(call: Call) -> c_long {
    let Some(name) = pthread::own_name().filter(|_| call.words[1] != 0) else { return call.pass() };
    // SAFETY: the program has passed room for a name.
    unsafe { call.pointer::<Name>(1).write(name) };
    0
}

/// `pthread_setname_np`.
pub(super) fn set(call: Call) -> c_long {
    // SAFETY: the program has passed a valid id.
    let Some((pthread, thread)) = (unsafe { capture::with_pthread(call.words[0] as _) }) else {
        return call.pass();
    };
    let name = given(&call, 1);
    if name.len() == size_of::<Name>() {
        return libc::ERANGE.into();
    }
    pthread.rename(os_thread::padded(name));
    match thread.scheduling.home.os_id().filter(|_| !capture::has_ended(&thread)) {
        Some(_) if Some(pthread) == Pthread::current() => os_thread::set_name(name),
        Some(os_id) => in_call(|| _ = fs::write(format!("/proc/self/task/{os_id}/comm"), name)),
        None => {}
    }
    0
}

/// `pthread_getname_np`.
pub(super) fn get(call: Call) -> c_long {
    // SAFETY: the program has passed a valid id.
    let Some((pthread, thread)) = (unsafe { capture::with_pthread(call.words[0] as _) }) else {
        return call.pass();
    };
    if call.words[2] < size_of::<Name>() {
        return libc::ERANGE.into();
    }
    // SAFETY: the program has passed that much room.
    unsafe { call.pointer::<Name>(1).write(pthread.name(thread.name.as_deref())) };
    0
}
