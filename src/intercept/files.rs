//! Reads of regular files. They are plain calls, until so many threads are stuck that the runtime has had
//! to start carriers for them. From then on a read that would miss the page cache goes by way of the pool.

use std::ffi::c_int;

use libc::off_t;

use super::descriptor::status;
use super::{foreign_fd, in_call, is_errno, original, pool};
use crate::driver::syscall::check;
use crate::rt::sched::has_surplus_carriers;

/// Makes `call`, which reads up to `len` bytes of `fd`: from `offset`, or else from its position.
#[inline(always)]
pub(super) fn read(
    fd: c_int,
    offset: Option<off_t>,
    len: impl FnOnce() -> usize,
    call: impl FnOnce() -> isize,
) -> isize {
    pool::run_if(
        has_surplus_carriers() && in_call(|| would_miss(fd, offset, len)) == Some(true),
        call,
    )
}

/// Asks for the first byte and the last, which moves nothing. A file that has no cache refuses the flag.
#[cold]
fn would_miss(fd: c_int, offset: Option<off_t>, len: impl FnOnce() -> usize) -> Option<bool> {
    let file =
        status(foreign_fd::borrow(fd)?).filter(|it| it.st_mode & libc::S_IFMT == libc::S_IFREG)?;
    // SAFETY: the call takes no pointer, and moves nothing.
    let start = offset.unwrap_or_else(|| unsafe { libc::lseek(fd, 0, libc::SEEK_CUR) });
    let end = start.saturating_add_unsigned(len() as u64).min(file.st_size);
    let is_missing = |at: off_t| {
        let mut byte = 0_u8;
        let slice = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        // SAFETY: the slice is that one byte.
        is_errno(
            &check(unsafe { original::preadv2(fd, &slice, 1, at, libc::RWF_NOWAIT) }),
            libc::EAGAIN,
        )
    };
    Some((0..end).contains(&start) && (is_missing(start) || is_missing(end - 1)))
}
