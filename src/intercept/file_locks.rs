//! Waits for locks on files, which no event announces.
//!
//! Threads that ask for the same lock form a line. The one whose *turn* it is waits in the kernel, as fairly
//! as another process would. The rest still try now and then, since one of them may be converting a
//! lock that the first is waiting for.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;

use super::descriptor::status;
use super::{Outcome, can_unmount, error, foreign_fd, hand_over, in_call, is_errno, with_errno};
use crate::driver::syscall::check;
use crate::rt::bind::interrupt;
use crate::rt::io::Backoff;
use crate::rt::tuning::{FILE_LOCKS_IN_KERNEL, RECHECK};
use crate::rt::{Lock, Reason, Wait, Wake, cancel, wait_queue};
use crate::sys::fork;

/// What makes two requests on one file the same.
#[derive(Clone, Copy, Hash)]
pub(super) enum Request {
    Whole(c_int),
    /// A command of `fcntl`, and the fields of its `struct flock`.
    Range(c_int, [i64; 4]),
}

impl Request {
    /// Only the kernel can find the deadlocks that such a request has to report.
    fn needs_kernel(self) -> bool {
        matches!(self, Request::Range(libc::F_SETLKW, _))
    }
}

/// The keys of the lines in which some thread has its turn.
static TURNS: Lock<BTreeSet<usize>> = Lock::new(BTreeSet::new());

struct Turn {
    key: usize,
    may_block: bool,
}

thread_local! {
    /// Not on the stack, which `pthread_cancel` may unwind during the kernel's wait.
    static IN_KERNEL: Cell<Option<Turn>> = const { Cell::new(None) };
}

impl Turn {
    fn take(key: usize) -> Option<Turn> {
        let mut turns = TURNS.lock();
        turns.insert(key).then(|| Turn { key, may_block: turns.len() <= FILE_LOCKS_IN_KERNEL })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if !fork::is_child() {
            TURNS.lock().remove(&self.key);
            wait_queue::wake(self.key, 1);
        }
    }
}

/// Takes a lock on `fd` by `attempt`, which cannot wait, or by `blocking`, which is the program's call.
pub(super) fn lock(
    fd: c_int,
    request: Request,
    attempt: impl Fn() -> c_int,
    blocking: impl FnOnce() -> c_int,
) -> c_int {
    if !can_unmount() {
        return blocking();
    }
    with_errno(|| wait_in_line(fd, request, || check(attempt()))).map_or_else(
        || {
            let returned = blocking();
            in_call(|| _ = IN_KERNEL.try_with(Cell::take));
            returned
        },
        |returned| returned as c_int,
    )
}

fn wait_in_line(fd: c_int, request: Request, attempt: impl Fn() -> io::Result<usize>) -> Outcome {
    let is_busy = |it: &io::Result<usize>| is_errno(it, libc::EAGAIN) || is_errno(it, libc::EACCES);
    let attempt = || Some(attempt()).filter(|result| !is_busy(result));
    interrupt::begin_call();
    if let Some(result) = attempt() {
        return Some(result);
    }
    let file = status(foreign_fd::borrow(fd)?)?;
    let hash =
        BuildHasherDefault::<DefaultHasher>::new().hash_one((file.st_dev, file.st_ino, request));
    let key = wait_queue::key_of_number(hash);
    let terms = Wait::new(Reason::Descriptor("file lock", fd)).cancellable().interruptible(false);
    let (mut turn, mut recheck, mut backoff) =
        (None, Backoff::between(RECHECK), Backoff::default());
    loop {
        turn = turn.or_else(|| Turn::take(key));
        let blocks =
            |it: &mut Turn| (it.may_block || request.needs_kernel()) && !cancel::is_cancellable();
        if let Some(turn) = turn.take_if(blocks) {
            let _ = IN_KERNEL.try_with(|it| it.set(Some(turn)));
            return hand_over();
        }
        let is_cut_short = if turn.is_some() {
            backoff.pause(terms) != Wake::Woken
        } else {
            // A turn that ends just now is noticed at the next look.
            let is_taken = || TURNS.try_lock().is_none_or(|turns| turns.contains(&key));
            wait_queue::wait(key, terms.until(Some(recheck.next_attempt())), is_taken)
                == wait_queue::Outcome::Cancelled
        };
        let failure = || if cancel::is_pending() { cancel::error() } else { error(libc::EINTR) };
        if let Some(result) = if is_cut_short { Some(Err(failure())) } else { attempt() } {
            // The caller may have been woken to take the turn.
            drop(turn.or_else(|| Turn::take(key)));
            return Some(result);
        }
    }
}
