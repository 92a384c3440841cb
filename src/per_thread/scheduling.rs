//! Affinity, priority and policy, which any thread can read or change for another.

use std::ffi::{c_int, c_long};

use super::call::{Call, as_pthread_function, error_number};
use super::target::{self, Target};
use crate::sys::lineage;

fn noting_change(result: c_long) -> c_long {
    lineage::note_scheduling_change();
    result
}

/// For a call whose first argument is a tid.
pub(super) fn set(call: Call) -> c_long {
    noting_change(target::tie::<0>(call))
}

/// For a call that has a tid after its first argument, if that is `THREAD`.
pub(super) fn set_if<const THREAD: c_int>(call: Call) -> c_long {
    noting_change(if call.int(0) == THREAD { target::tie::<1>(call) } else { call.pass() })
}

#[inline(always)]
pub(super) fn get_if<const THREAD: c_int>(call: Call) -> c_long {
    if call.int(0) == THREAD { target::ask::<1>(call) } else { call.pass() }
}

pub(super) fn nice(call: Call) -> c_long {
    if call.int(0) != 0 {
        call.bind_caller();
    }
    noting_change(call.pass())
}

/// For a pthread function that is the system call `NUMBER`, but for its first argument.
pub(super) fn set_by_pthread<const NUMBER: c_long>(call: Call) -> c_long {
    let Some(target) = Target::of_pthread(&call) else { return noting_change(call.pass()) };
    let os_id = target.bind(call.name).ok_or(libc::ESRCH);
    // SAFETY: the program has passed arguments that are valid for both.
    let set = |os_id| unsafe {
        as_pthread_function(NUMBER, [os_id as usize, call.words[1], call.words[2], 0])
    };
    noting_change(error_number(os_id.and_then(set)))
}

pub(super) fn set_priority_by_pthread(call: Call) -> c_long {
    let priority = call.int(1);
    match Target::of_pthread(&call) {
        Some(_) => set_by_pthread::<{ libc::SYS_sched_setparam }>(
            call.with(1, (&raw const priority).expose_provenance()),
        ),
        None => noting_change(call.pass()),
    }
}

fn get_by_pthread(call: Call, get: impl FnOnce(usize) -> Result<(), c_int>) -> c_long {
    let Some(target) = Target::of_pthread(&call) else { return call.pass() };
    error_number(target.likeness().ok_or(libc::ESRCH).and_then(|os_id| get(os_id as usize)))
}

pub(super) fn get_affinity_by_pthread(call: Call) -> c_long {
    let [_, room, cores, ..] = call.words;
    // SAFETY: the program has passed a set with that much room.
    get_by_pthread(call, |os_id| unsafe {
        let written = as_pthread_function(libc::SYS_sched_getaffinity, [os_id, room, cores, 0])?;
        call.pointer::<u8>(2).add(written).write_bytes(0, room - written);
        Ok(())
    })
}

pub(super) fn get_policy_by_pthread(call: Call) -> c_long {
    // SAFETY: the program has passed room for a policy, and for its parameters.
    get_by_pthread(call, |os_id| unsafe {
        let policy = as_pthread_function(libc::SYS_sched_getscheduler, [os_id, 0, 0, 0])?;
        call.pointer::<c_int>(1).write(policy as c_int);
        as_pthread_function(libc::SYS_sched_getparam, [os_id, call.words[2], 0, 0]).map(drop)
    })
}
