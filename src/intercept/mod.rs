//! Takes the place of libc's blocking functions, so that they unmount in code that knows nothing
//! of vstd.
//!
//! `exports` defines the symbols. Each asks whether its caller can unmount, and if not calls the
//! *original*. Otherwise it asks one of the other modules for an [`Outcome`]. None of them leaves
//! a descriptor changed, and no result depends on what an earlier call learnt about one.

mod allocator;
mod connection;
mod descriptor;
mod exports;
mod foreign_fd;
mod futex;
mod hints;
mod message;
mod original;
mod pause;
mod pipe;
mod poll;
mod read_write;
mod slices;
mod waiter_count;

pub(crate) use allocator::examine as examine_allocators;

use std::io;

use crate::rt::wait::moment::duration;
use crate::rt::{self, can_unmount};
use crate::sys::errno;

/// What a call returns, or `None` to leave it to the original. So whatever is unusual or invalid
/// gets the kernel's own answer.
type Outcome = Option<io::Result<usize>>;

/// Makes a replaced call in C's terms: -1 and `errno` for an error, and otherwise `errno` as it
/// was. Returns false if the call is left to the original.
///
/// A panic cannot leave a C function, so nothing unwinds into the caller.
#[inline(never)]
extern "C" fn with_errno(call: impl FnOnce() -> Outcome, returned: &mut isize) -> bool {
    let before = errno::get();
    let (is_done, after) = match call() {
        None => (false, before),
        Some(Ok(count)) => {
            *returned = count as isize;
            (true, before)
        }
        Some(Err(error)) => {
            *returned = -1;
            // A cancellation is the only error that does not come from the kernel.
            (true, error.raw_os_error().unwrap_or(libc::ECANCELED))
        }
    };
    errno::set(after);
    is_done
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
