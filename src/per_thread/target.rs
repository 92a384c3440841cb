//! Whom a call is aimed at, and the OS thread that stands for them.

use std::cell::Cell;
use std::ffi::{CStr, c_long};

use super::call::Call;
use crate::context::pthread::{self, Pthread};
use crate::rt::bind::pthread_cancel::in_call;
use crate::rt::inspect::capture;
use crate::rt::sched;
use crate::rt::task::binding::Mark;
use crate::rt::task::current;
use crate::rt::thread::record::ThreadRef;
use crate::sys::{lineage, symbol};

/// A thread that began as a virtual one.
pub(super) enum Target {
    Caller(Pthread),
    Other(ThreadRef),
}

impl Target {
    /// Zero stands for the caller. `None` for an OS thread, and for one that has ended.
    #[inline]
    pub(super) fn with_tid(tid: libc::pid_t) -> Option<Target> {
        let is_own = |own: &Pthread| tid == 0 || tid == own.invented_tid();
        let other = || pthread::is_invented(tid).then(|| in_call(|| capture::with_tid(tid)))?;
        Pthread::current().filter(is_own).map(Target::Caller).or_else(|| other().map(Target::Other))
    }

    /// The thread of a pthread function's first argument. `None` for an OS thread.
    #[inline]
    pub(super) fn of_pthread(call: &Call) -> Option<Target> {
        // SAFETY: the program has passed a valid id.
        let (pthread, thread) = unsafe { capture::with_pthread(call.words[0] as libc::pthread_t) }?;
        Some(if Some(pthread) == Pthread::current() {
            Target::Caller(pthread)
        } else {
            Target::Other(thread)
        })
    }

    /// Binds the thread, and returns the id of its OS thread unless it has ended.
    pub(super) fn bind(&self, call: &'static CStr) -> Option<u32> {
        in_call(|| match self {
            Target::Caller(own) => {
                sched::bind(call);
                Some(own.carriers_os_id())
            }
            Target::Other(thread) => capture::bind(thread, call),
        })
    }

    /// An OS thread of which the kernel says what it would of this one, unless this has ended.
    pub(super) fn likeness(&self) -> Option<u32> {
        match self {
            Target::Caller(own) => Some(own.carriers_os_id()),
            Target::Other(thread) if capture::has_ended(thread) => None,
            Target::Other(thread) => {
                Some(thread.scheduling.home.os_id().unwrap_or_else(lineage::model))
            }
        }
    }
}

/// Passes on a call whose argument `at` is a tid, with the id that `choose` finds for a virtual
/// thread. The kernel refuses the invented id of one that has ended.
#[inline(always)]
pub(super) fn aim(call: Call, at: usize, choose: impl FnOnce(&Target) -> Option<u32>) -> c_long {
    let os_id = Target::with_tid(call.int(at)).and_then(|target| choose(&target));
    os_id.filter(|_| call.int(at) != 0).map_or(call, |os_id| call.with(at, os_id as usize)).pass()
}

/// For a call that only reads, or that concerns the whole process.
#[inline(always)]
pub(super) fn ask<const AT: usize>(call: Call) -> c_long {
    if pthread::is_invented(call.int(AT)) { aim(call, AT, Target::likeness) } else { call.pass() }
}

/// For a call that ties something to an OS thread.
#[inline(always)]
pub(super) fn tie<const AT: usize>(call: Call) -> c_long {
    aim(call, AT, |target| target.bind(call.name))
}

/// `gettid`. A thread that is bound before it first asks gets an id that `/proc` knows too.
#[inline(always)]
pub(super) fn own_tid(call: Call) -> c_long {
    thread_local!(static HAS_INVENTED_TID: Cell<bool> = const { Cell::new(false) });
    match Pthread::current() {
        Some(own) if HAS_INVENTED_TID.get() || current::is_virtual() => {
            HAS_INVENTED_TID.set(true);
            own.invented_tid().into()
        }
        _ => call.pass(),
    }
}

/// `pthread_self`, whose result may be used until the thread is joined.
#[inline(always)]
pub(super) fn own_pthread(call: Call) -> c_long {
    if Pthread::current().is_some() {
        current::with(|own| own.scheduling.binding.set(Mark::Named));
    } else if !call.is_ready() && symbol::is_looking() {
        // Any value will do for an allocator that is starting.
        return 1;
    }
    call.pass()
}
