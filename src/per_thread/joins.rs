//! Joining and detaching by `pthread_t`. A joinable id owns one reference to its thread's record.

use std::ffi::{c_int, c_long};
use std::mem;

use super::call::{Call, error_number};
use crate::context::pthread::Pthread;
use crate::rt::task::header::TaskRef;
use crate::rt::thread::record::ThreadRef;
use crate::rt::wait::moment::Moment;
use crate::rt::{self, Reason, Wait, sched};
use crate::sys::errno;

/// Leaves `thread` to whoever joins or detaches `pthread`, which is its own.
pub(crate) fn make_joinable(pthread: Pthread, thread: ThreadRef) {
    mem::forget(thread);
    pthread.set_joinable(true);
}

/// The sole right to join or detach a thread.
struct Claim(Pthread, ThreadRef);

/// Has `use_up` claim the call's thread, unless that is an OS thread.
#[inline(always)]
fn claiming(call: Call, use_up: impl FnOnce(Claim) -> Result<(), c_int>) -> Option<c_long> {
    // SAFETY: the program has passed a valid id.
    let pthread = unsafe { Pthread::from_id(call.words[0] as _) }?;
    let record = pthread.set_joinable(false).then(|| pthread.argument()).flatten();
    // SAFETY: the id owned a reference, which only one caller is given.
    let claim =
        record.map(|record| Claim(pthread, ThreadRef(unsafe { TaskRef::from_raw(record.cast()) })));
    Some(error_number(claim.ok_or(libc::EINVAL).and_then(|claim| errno::keeping(|| use_up(claim)))))
}

pub(super) fn detach(call: Call) -> c_long {
    claiming(call, |_| Ok(())).unwrap_or_else(|| call.pass())
}

/// Waits until `end`, and then fails with `late`.
fn join_until(call: Call, end: Option<Moment>, late: c_int) -> c_long {
    let join = |Claim(pthread, thread)| {
        let terms = Wait::new(Reason::Join(thread.id.get()));
        sched::hasten_join(&thread.0, || late == libc::EBUSY || thread.finished.is_set());
        while !thread.finished.is_set() {
            let is_own = Some(pthread) == Pthread::current() && late != libc::EBUSY;
            if is_own || end.is_some_and(Moment::has_come) {
                make_joinable(pthread, thread);
                return Err(if is_own { libc::EDEADLK } else { late });
            }
            let _ = thread.finished.wait(end.map_or(terms, |end| end.limit(terms)));
        }
        // SAFETY: the program has passed room for the result, or null.
        if let Some(to) = unsafe { call.pointer::<usize>(1).as_mut() } {
            *to = pthread.result();
        }
        Ok(())
    };
    let result = claiming(call, join).unwrap_or_else(|| call.pass());
    if !rt::is_pinned() {
        errno::keeping(sched::note_join);
    }
    result
}

pub(super) fn join(call: Call) -> c_long {
    join_until(call, None, 0)
}

pub(super) fn try_join(call: Call) -> c_long {
    join_until(
        call,
        Some(Moment::at(libc::CLOCK_MONOTONIC, std::time::Duration::ZERO)),
        libc::EBUSY,
    )
}

/// For a call whose argument `AT` is a time: the last of four on the clock before it, and otherwise of day.
pub(super) fn join_by<const AT: usize>(call: Call) -> c_long {
    let clock = if AT == 3 { call.int(2) } else { libc::CLOCK_REALTIME };
    // SAFETY: the program has passed a time, or null.
    match unsafe { call.pointer::<libc::timespec>(AT).as_ref() }
        .map(|time| Moment::for_pthreads(clock, time))
    {
        Some(None) => libc::EINVAL.into(),
        end => join_until(call, end.flatten(), libc::ETIMEDOUT),
    }
}
