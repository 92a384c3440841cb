//! Joining and detaching by `pthread_t`. A joinable id owns one reference to its thread's record.

use std::ffi::{c_int, c_long};
use std::mem;

use super::call::{Call, error_number};
use crate::context::pthread::Pthread;
use crate::rt::bind::pthread_cancel::{self, in_call};
use crate::rt::task::header::TaskRef;
use crate::rt::thread::record::ThreadRef;
use crate::rt::wait::moment::Moment;
use crate::rt::{self, Reason, Wait, Wake, current, sched};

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
    Some(error_number(claim.ok_or(libc::EINVAL).and_then(|claim| in_call(|| use_up(claim)))))
}

pub(super) fn detach(call: Call) -> c_long {
    claiming(call, |_| Ok(())).unwrap_or_else(|| call.pass())
}

impl Claim {
    /// Waits until `end`, and then fails with `late`. `EINTR` means that the caller may be cancelled.
    fn join(self, end: Option<Moment>, late: c_int) -> Result<usize, c_int> {
        let Claim(pthread, thread) = self;
        let terms = Wait::new(Reason::Join(thread.id.get())).as_cancellation_point();
        sched::hasten_join(&thread.0, || late == libc::EBUSY || thread.finished.is_set());
        while !thread.finished.is_set() && !pthread.was_left_behind() {
            let error = if pthread.is_caller() && late != libc::EBUSY {
                libc::EDEADLK
            } else if end.is_some_and(Moment::has_come) {
                late
            } else {
                // A cancellation reaches an OS thread by way of its record.
                current::with_own_record(|_| ());
                match thread.finished.wait(end.map_or(terms, |end| end.limit(terms))) {
                    Wake::Woken => continue,
                    _ => libc::EINTR,
                }
            };
            make_joinable(pthread, thread);
            return Err(error);
        }
        Ok(pthread.result())
    }
}

fn join_until(call: Call, end: Option<Moment>, late: c_int) -> c_long {
    let join = |claim: Claim| {
        let result = claim.join(end, late)?;
        // SAFETY: the program has passed room for the result, or null.
        if let Some(to) = unsafe { call.pointer::<usize>(1).as_mut() } {
            *to = result;
        }
        Ok(())
    };
    let result = loop {
        if late != libc::EBUSY {
            // SAFETY: a join is a cancellation point.
            unsafe { pthread_cancel::test() }
        }
        match claiming(call, join) {
            Some(error) if error == c_long::from(libc::EINTR) => {}
            result => break result.unwrap_or_else(|| call.pass()),
        }
    };
    if !rt::is_pinned() {
        in_call(sched::note_join);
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
