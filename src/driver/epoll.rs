//! An epoll instance, and the eventfd that ends a sleep in it.
//!
//! Calls that the `intercept` feature replaces are made by number, so they stay what they are.

use std::ffi::{c_int, c_long};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::flag::Flag;
use super::syscall::{adopt, check};

/// Old C code passes `select` the descriptor limit, and is safe only while the table is no larger
/// than an `fd_set`. So the table grows past this only once the program has itself.
const FITS_SELECT: c_int = libc::FD_SETSIZE as c_int;
const ROOM_FOR_A_SERVER: libc::rlim_t = 1 << 14;

/// A reusable buffer for the events of one [`Epoll::wait`].
pub(crate) struct ReadyList(Vec<libc::epoll_event>);

impl ReadyList {
    pub(crate) fn new(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity))
    }

    /// Keeps the events whose token `keep` accepts.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(u64) -> bool) {
        self.0.retain(|event| keep(event.u64));
    }

    /// Takes each event's token and `EPOLL*` bits.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = (u64, u32)> {
        self.0.drain(..).map(|event| (event.u64, event.events))
    }
}

pub(crate) struct Epoll(OwnedFd);

impl Epoll {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer, and returns a fresh descriptor.
        let epoll = Self(unsafe { adopt(libc::epoll_create1(libc::EPOLL_CLOEXEC)) }?);
        epoll.make_room_for(FITS_SELECT as _);
        Ok(epoll)
    }

    /// Grows the kernel's table of descriptors in one step. Once a process has threads, each
    /// doubling holds whoever opens a socket, and so one carrier after another, for milliseconds.
    fn make_room_for(&self, descriptors: libc::rlim_t) {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is valid for the write, and `fcntl` returns a fresh descriptor.
        let _closed_at_once = unsafe {
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
            let last = limit.rlim_cur.min(descriptors) as c_int - 1;
            adopt(libc::fcntl(self.0.as_raw_fd(), libc::F_DUPFD_CLOEXEC, last))
        };
    }

    /// Watches `fd` for exactly `events`. Those that already hold are reported at once.
    ///
    /// `known` guesses whether `fd` is watched already. A wrong guess costs a second call.
    pub(crate) fn watch(
        &self,
        fd: BorrowedFd<'_>,
        events: u32,
        token: u64,
        known: bool,
    ) -> io::Result<()> {
        static IS_ROOMY: AtomicBool = AtomicBool::new(false);
        if fd.as_raw_fd() >= FITS_SELECT && !IS_ROOMY.load(Relaxed) && !IS_ROOMY.swap(true, Relaxed)
        {
            self.make_room_for(ROOM_FOR_A_SERVER);
        }
        let control = |operation| self.control(operation, fd, events, token);
        let first = control(if known { libc::EPOLL_CTL_MOD } else { libc::EPOLL_CTL_ADD });
        match first.as_ref().map_err(io::Error::raw_os_error) {
            Err(Some(libc::ENOENT)) => control(libc::EPOLL_CTL_ADD),
            Err(Some(libc::EEXIST)) => control(libc::EPOLL_CTL_MOD),
            _ => first,
        }
    }

    /// Like [`Self::watch`], but fails unless the very file that `fd` names is watched already.
    pub(crate) fn rewatch(&self, fd: BorrowedFd<'_>, events: u32, token: u64) -> io::Result<()> {
        self.control(libc::EPOLL_CTL_MOD, fd, events, token)
    }

    /// Stops watching `fd`, if it is watched.
    pub(crate) fn unwatch(&self, fd: BorrowedFd<'_>) {
        let _ = self.control(libc::EPOLL_CTL_DEL, fd, 0, 0);
    }

    fn control(&self, op: c_int, fd: BorrowedFd<'_>, events: u32, token: u64) -> io::Result<()> {
        control(self.0.as_fd(), op, fd, events, token)
    }

    /// Replaces the contents of `events` with no more than `most`, and returns how many. A signal
    /// ends the wait with none.
    pub(crate) fn wait(
        &self,
        events: &mut ReadyList,
        most: usize,
        timeout_ms: Option<u32>,
    ) -> io::Result<usize> {
        let timeout = timeout_ms.map_or(-1, |ms| c_long::from(ms.min(i32::MAX as u32)));
        let (fd, buffer) = (c_long::from(self.0.as_raw_fd()), &mut events.0);
        buffer.clear();
        let (start, room, no_mask) =
            (buffer.as_mut_ptr(), most.min(buffer.capacity()), ptr::null::<u8>());
        // SAFETY: the buffer has room for that many events.
        let returned = unsafe {
            libc::syscall(libc::SYS_epoll_pwait, fd, start, room, timeout, no_mask, 0_usize)
        };
        match check(returned) {
            // SAFETY: the kernel has written that many.
            Ok(count) => unsafe { buffer.set_len(count) },
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(buffer.len())
    }
}

fn control(
    epoll: BorrowedFd<'_>,
    op: c_int,
    fd: BorrowedFd<'_>,
    events: u32,
    token: u64,
) -> io::Result<()> {
    let event = libc::epoll_event { events, u64: token };
    let [epoll, op, fd] = [epoll.as_raw_fd(), op, fd.as_raw_fd()].map(c_long::from);
    // SAFETY: the event outlives the call.
    check(unsafe { libc::syscall(libc::SYS_epoll_ctl, epoll, op, fd, &raw const event) }).map(drop)
}

/// Whether `fd` is an epoll instance. Only one of those can miss `private`, which it cannot hold.
pub(crate) fn is_epoll(fd: BorrowedFd<'_>, private: &Flag) -> bool {
    control(fd, libc::EPOLL_CTL_DEL, private.as_fd(), 0, 0)
        .is_err_and(|error| error.raw_os_error() == Some(libc::ENOENT))
}
