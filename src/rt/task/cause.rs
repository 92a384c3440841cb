//! Numbers the names of the calls that bind threads, so that a thread's head has room for one.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

static NAMES: [AtomicPtr<c_char>; u8::MAX as usize] =
    [const { AtomicPtr::new(ptr::null_mut()) }; _];

/// Async-signal-safe.
pub(crate) fn number(name: &'static CStr) -> u8 {
    let name = name.as_ptr().cast_mut();
    let holds_name = |slot: &AtomicPtr<c_char>| {
        slot.compare_exchange(ptr::null_mut(), name, Relaxed, Relaxed).is_ok()
            || slot.load(Relaxed) == name
    };
    NAMES.iter().position(holds_name).unwrap_or(NAMES.len()) as u8
}

pub(crate) fn name(number: u8) -> &'static str {
    let name = NAMES
        .get(usize::from(number))
        .map(|slot| slot.load(Relaxed))
        .filter(|name| !name.is_null());
    // SAFETY: only static C strings are stored.
    let name = name.and_then(|name| unsafe { CStr::from_ptr(name) }.to_str().ok());
    name.unwrap_or("a system call")
}
