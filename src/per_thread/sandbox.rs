//! Changes that only a thread itself can make, and that cannot be read back or undone.

use std::ffi::{c_int, c_long};

use super::call::{Call, has_failed};
use super::names;
use super::target::Target;
use crate::context;
use crate::rt;
use crate::sys::lineage;

/// Binds the caller, makes the call, and then tells the OS thread's lineage with `note`.
fn change(call: Call, note: fn()) -> c_long {
    call.bind_caller();
    let result = call.pass();
    if !has_failed(result) {
        // SAFETY: it does not suspend.
        unsafe { context::as_carrier(note) };
    }
    result
}

/// For a change that the caller's children inherit.
pub(super) fn confine(call: Call) -> c_long {
    change(call, lineage::note_change)
}

/// For a call that ties something to the caller's OS thread alone.
pub(super) fn stay(call: Call) -> c_long {
    call.bind_caller();
    call.pass()
}

/// For a call that only reads if its argument is -1.
pub(super) fn confine_unless_asking(call: Call) -> c_long {
    if call.int(0) == -1 { call.pass() } else { confine(call) }
}

/// A ring's requests belong to the OS thread that submits them. The runtime's own are made pinned.
#[inline(always)]
pub(super) fn use_ring(call: Call) -> c_long {
    if rt::can_unmount() { stay(call) } else { call.pass() }
}

pub(super) fn seccomp(call: Call) -> c_long {
    let is_for_all = call.words[1] as u32 & libc::SECCOMP_FILTER_FLAG_TSYNC as u32 != 0;
    match call.words[0] as u32 {
        libc::SECCOMP_SET_MODE_FILTER if is_for_all => change(call, lineage::note_common_filter),
        libc::SECCOMP_SET_MODE_STRICT | libc::SECCOMP_SET_MODE_FILTER => {
            change(call, lineage::note_own_filter)
        }
        _ => call.pass(),
    }
}

pub(super) fn keyctl(call: Call) -> c_long {
    match (call.words[0] as u32, call.int(1)) {
        (libc::KEYCTL_JOIN_SESSION_KEYRING | libc::KEYCTL_SET_REQKEY_KEYRING, _) => confine(call),
        (_, libc::KEY_SPEC_THREAD_KEYRING) => stay(call),
        _ => call.pass(),
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) fn arch_prctl(call: Call) -> c_long {
    const SET_GS: c_int = 0x1001;
    const SET_CPUID: c_int = 0x1012;
    if matches!(call.int(0), SET_GS | SET_CPUID) { confine(call) } else { call.pass() }
}

#[inline(always)]
pub(super) fn prctl(call: Call) -> c_long {
    const SVE_SET_VL: c_int = 50;
    const SET_SPECULATION_CTRL: c_int = 53;
    const PAC_RESET_KEYS: c_int = 54;
    const SET_TAGGED_ADDR_CTRL: c_int = 55;
    const SET_IO_FLUSHER: c_int = 57;
    const SET_SYSCALL_USER_DISPATCH: c_int = 59;
    const PAC_SET_ENABLED_KEYS: c_int = 60;
    const SCHED_CORE: c_int = 62;
    const SME_SET_VL: c_int = 63;
    match call.int(0) {
        libc::PR_SET_NAME => names::set_own(call),
        libc::PR_GET_NAME => names::get_own(call),
        libc::PR_SET_SECCOMP => change(call, lineage::note_own_filter),
        libc::PR_SET_NO_NEW_PRIVS => change(call, lineage::note_no_new_privileges),
        libc::PR_CAP_AMBIENT if call.int(1) == libc::PR_CAP_AMBIENT_IS_SET => call.pass(),
        libc::PR_CAP_AMBIENT
        | libc::PR_CAPBSET_DROP
        | libc::PR_MCE_KILL
        | libc::PR_SET_KEEPCAPS
        | libc::PR_SET_SECUREBITS
        | libc::PR_SET_TIMERSLACK
        | libc::PR_SET_TSC
        | PAC_RESET_KEYS
        | PAC_SET_ENABLED_KEYS
        | SCHED_CORE
        | SET_IO_FLUSHER
        | SET_SPECULATION_CTRL
        | SET_TAGGED_ADDR_CTRL
        | SME_SET_VL
        | SVE_SET_VL => confine(call),
        libc::PR_SET_PDEATHSIG
        | libc::PR_TASK_PERF_EVENTS_DISABLE
        | libc::PR_TASK_PERF_EVENTS_ENABLE
        | SET_SYSCALL_USER_DISPATCH => stay(call),
        _ => call.pass(),
    }
}

/// `capget` and `capset` have their tid in a header, after the version that the kernel may correct.
pub(super) fn capabilities<const IS_CHANGE: bool>(call: Call) -> c_long {
    let make = |call: Call| if IS_CHANGE { confine(call) } else { call.pass() };
    // SAFETY: the program has passed a header, or null.
    let Some([version, tid]) = (unsafe { call.pointer::<[c_int; 2]>(0).as_mut() }) else {
        return call.pass();
    };
    let Some(os_id) = Target::with_tid(*tid).and_then(|target| target.likeness()) else {
        return make(call);
    };
    let mut header = [*version, os_id as c_int];
    let result = make(call.with(0, (&raw mut header).expose_provenance()));
    if header[0] != *version {
        *version = header[0];
    }
    result
}
