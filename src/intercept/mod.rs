//! Takes the place of libc's blocking functions, so that they unmount in code that knows nothing
//! of vstd.
//!
//! `exports` defines the symbols. Each asks whether its caller can unmount, and if not calls the
//! *original*. Otherwise it asks one of the other modules for an [`Outcome`]. None of them leaves
//! a descriptor changed, and no result depends on what an earlier call learnt about one.

pub(crate) mod allocator;
mod children;
mod connection;
mod descriptor;
pub(crate) mod export;
mod exports;
mod file_locks;
mod files;
mod foreign_fd;
mod futex;
mod hints;
mod locks;
mod message;
mod original;
mod pause;
mod pipe;
mod poll;
mod pool;
mod read_write;
mod slices;
mod waiter_count;

use std::io;

use crate::per_thread::{Room, run_postponed};
use crate::rt;
use crate::rt::bind::pthread_cancel::{self, in_call};
use crate::rt::wait::moment::duration;
use crate::sys::errno;

/// What a call returns, or `None` to leave it to the original. So whatever is unusual or invalid
/// gets the kernel's own answer.
type Outcome = Option<io::Result<usize>>;

/// A thread that `pthread_cancel` has reached makes plain calls, at which glibc acts on that.
#[inline(always)]
fn can_unmount() -> bool {
    rt::can_unmount() && !pthread_cancel::is_requested()
}

/// Makes a replaced call in C's terms: -1 and `errno` for an error, and otherwise `errno` as it
/// was. `None` if the call is left to the original.
#[inline]
fn with_errno(call: impl FnOnce() -> Outcome) -> Option<isize> {
    let mut room = Room::default();
    let mut result = in_call(|| room.during(|| numbered(call())));
    if let Some((signal, restarts)) = room.take() {
        run_postponed(signal);
        result = result.filter(|&it| !(restarts && it == Err(libc::EINTR)));
    }
    result.map(in_c_terms)
}

/// Like [`with_errno`], for a wait that no signal ends. A handler runs in the middle of it.
#[inline]
fn with_errno_despite_signals(call: impl FnOnce() -> Outcome) -> Option<isize> {
    in_call(|| numbered(call())).map(in_c_terms)
}

/// A cancellation is the only error that does not come from the kernel.
#[inline]
fn numbered(outcome: Outcome) -> Option<Result<usize, i32>> {
    Some(outcome?.map_err(|error| error.raw_os_error().unwrap_or(libc::ECANCELED)))
}

#[inline]
fn in_c_terms(result: Result<usize, i32>) -> isize {
    result.inspect_err(|&number| errno::set(number)).map_or(-1, |count| count as isize)
}

/// Leaves a call that will block unseen to the original, and the processor to other threads.
fn hand_over() -> Outcome {
    rt::sched::release_processor();
    None
}

fn error(errno: i32) -> io::Error {
    io::Error::from_raw_os_error(errno)
}

fn is_errno<T>(result: &io::Result<T>, errno: i32) -> bool {
    result.as_ref().is_err_and(|error| error.raw_os_error() == Some(errno))
}
