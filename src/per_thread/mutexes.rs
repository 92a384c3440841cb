//! Mutexes that are robust, or tied to priorities. The kernel has to know their owner.
//!
//! So whoever uses one is bound, and makes each call on it as its OS thread: with that thread's id,
//! and the list that the kernel walks when it dies. Other locks go on knowing it by its invented id.

use std::ffi::{c_int, c_long};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use super::call::Call;
use crate::context::{self, pthread::Pthread};
use crate::sys::symbol;

/// Where `<pthread.h>` has a mutex's kind, and that kind's bits. A destroyed mutex has them all.
const KIND: usize = 16;
const NEEDS_KERNEL: c_int = 16 | 32 | 64;

/// For a call whose argument `AT` is a mutex.
#[inline(always)]
pub(super) fn using<const AT: usize>(call: Call) -> c_long {
    // SAFETY: the program has passed a mutex.
    let kind = unsafe { &*call.pointer::<AtomicI32>(AT).byte_add(KIND) }.load(Relaxed);
    if kind & NEEDS_KERNEL == 0 && call.is_ready() { call.pass() } else { use_slowly(call, kind) }
}

#[cold]
#[inline(never)]
fn use_slowly(call: Call, kind: c_int) -> c_long {
    if !call.is_ready() && symbol::is_looking() {
        // The process has one thread while its allocator starts, and so needs no lock.
        return 0;
    }
    if kind & NEEDS_KERNEL == 0 || kind == -1 || Pthread::current().is_none() {
        return call.pass();
    }
    call.bind_caller();
    // SAFETY: glibc does not suspend, and nothing cancels a carrier.
    unsafe { context::as_carrier(|| call.pass()) }
}
