//! Waiting on a descriptor that other code owns, for the length of one call.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use crate::driver::syscall::poll_now;
use crate::driver::transfer::Direction;
use crate::rt::io::borrowed::wait_for_one;
use crate::rt::io::call::{Call, Kind};
use crate::rt::io::shared::{Knowledge, Shared};
use crate::rt::io::{Backoff, Waiting};
use crate::rt::{self, OnCancel, Wait, Wake, cancel};

pub(super) struct ForeignFd<'a> {
    fd: BorrowedFd<'a>,
    /// A duplicate, once the owner has closed `fd`. A call in the kernel, too, keeps its file open.
    heir: Option<Arc<OwnedFd>>,
    direction: Direction,
    is_epoll: bool,
    was_woken: bool,
    backoff: Backoff,
    /// Asked once the thread has been cancelled, so that other calls pay nothing for it.
    must_finish: Option<Exemption<'a>>,
    is_exempt: bool,
}

/// Whether a call on this descriptor goes on in spite of a cancellation.
type Exemption<'a> = &'a dyn Fn(BorrowedFd<'_>) -> bool;

/// `None` for a negative number.
pub(super) fn borrow(fd: c_int) -> Option<BorrowedFd<'static>> {
    // SAFETY: it is used only to make the call that its owner asked for.
    (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) })
}

/// Runs `body` with a call that asks the kernel for `fd`'s mode and timeout.
pub(super) fn with_call<R>(
    name: &'static str,
    fd: BorrowedFd<'_>,
    direction: Direction,
    body: impl FnOnce(&mut Call<'_, ForeignFd<'_>>) -> R,
) -> R {
    ForeignFd::new(fd, direction).call(name, body)
}

/// Like [`with_call`], but a cancellation does not end the call.
pub(super) fn with_shielded_call<R>(
    name: &'static str,
    fd: BorrowedFd<'_>,
    direction: Direction,
    body: impl FnOnce(&mut Call<'_, ForeignFd<'_>>) -> R,
) -> R {
    cancel::shield(|| with_call(name, fd, direction, body))
}

impl<'a> ForeignFd<'a> {
    pub(super) fn new(fd: BorrowedFd<'a>, direction: Direction) -> Self {
        Self {
            fd,
            heir: None,
            direction,
            is_epoll: false,
            was_woken: false,
            backoff: Backoff::default(),
            must_finish: None,
            is_exempt: false,
        }
    }

    pub(super) fn of_epoll(fd: BorrowedFd<'a>) -> Self {
        Self { is_epoll: true, ..Self::new(fd, Direction::Read) }
    }

    pub(super) fn finishing_if(self, must_finish: Exemption<'a>) -> Self {
        Self { must_finish: Some(must_finish), ..self }
    }

    /// As [`with_call`].
    pub(super) fn call<R>(
        self,
        name: &'static str,
        body: impl FnOnce(&mut Call<'_, ForeignFd<'_>>) -> R,
    ) -> R {
        rt::checkpoint();
        let (shared, direction) = (Shared::new(Knowledge::Exposed), self.direction);
        body(&mut Call::with_waiter(name, self, direction, Kind::Foreign, &shared))
    }

    fn wait_for_readiness(&mut self, wait: Wait) -> Wake {
        let events = match self.direction {
            Direction::Read => libc::POLLIN | libc::POLLRDHUP,
            Direction::Write => libc::POLLOUT,
        };
        // If the descriptor is ready and yet the attempt failed, its readiness says nothing. So it
        // is with a full Unix backlog, a peek for more than has come, or an unread error queue.
        if self.was_woken && !matches!(poll_now(self.fd(), events), Ok(0)) {
            return self.pause(wait);
        }
        self.was_woken = true;
        let waited = rt::io::reactor::reactor().and_then(|reactor| {
            wait_for_one(reactor, self.fd(), events as u32, self.is_epoll, wait).ok()
        });
        let Some((wake, heir)) = waited else { return self.pause(wait) };
        self.backoff = Backoff::default();
        self.heir = heir.or(self.heir.take());
        wake
    }
}

impl Waiting for ForeignFd<'_> {
    fn fd(&self) -> BorrowedFd<'_> {
        self.heir.as_ref().map_or(self.fd, AsFd::as_fd)
    }

    fn begin(&mut self) {
        self.was_woken = false;
    }

    fn may_have_hung_up(&self) -> bool {
        self.was_woken
    }

    fn wait(&mut self, wait: Wait) -> Wake {
        let Some(must_finish) = self.must_finish else { return self.wait_for_readiness(wait) };
        let on_cancel = if self.is_exempt { OnCancel::KeepWaiting } else { OnCancel::Ask };
        let wake = self.wait_for_readiness(Wait { on_cancel, ..wait });
        if wake != Wake::Cancelled {
            return wake;
        }
        self.is_exempt = must_finish(self.fd());
        if !self.is_exempt && cancel::is_pending() { wake } else { Wake::Woken }
    }

    fn pause(&mut self, wait: Wait) -> Wake {
        self.backoff.pause(wait)
    }
}
