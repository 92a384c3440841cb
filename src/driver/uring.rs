//! Many transfers in one system call.
//!
//! Every request carries `MSG_DONTWAIT`. The kernel marks such a request `REQ_F_NOWAIT`, and
//! completes it with `EAGAIN` where it would otherwise arm a poll or hand it to a worker. So a
//! ring is empty between calls, and any thread may use it next.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use io_uring::{IoUring, opcode, squeue, types};

use super::transfer::{Direction, Transfer};

/// The ring that passed the probe, kept for the first [`Ring::new`].
static PROBED: Mutex<Option<Ring>> = Mutex::new(None);

/// A transfer, and the place for its result.
pub(crate) struct Request<'a> {
    pub(crate) transfer: Transfer<'a>,
    pub(crate) result: Option<io::Result<usize>>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(transfer: Transfer<'a>) -> Self {
        Self { transfer, result: None }
    }

    fn entry(&self) -> squeue::Entry {
        let Transfer { fd, direction, buffer, .. } = self.transfer;
        let (fd, len) = (types::Fd(fd.as_raw_fd()), buffer.len().min(i32::MAX as usize) as u32);
        let flags = self.transfer.flags() | libc::MSG_DONTWAIT;
        match direction {
            Direction::Read => opcode::Recv::new(fd, buffer.cast(), len).flags(flags).build(),
            Direction::Write => opcode::Send::new(fd, buffer.cast(), len).flags(flags).build(),
        }
    }
}

/// Never closed: the kernel would interrupt every thread that has used it, with `EINTR` in
/// whatever call that thread is making by then.
pub(crate) struct Ring {
    ring: ManuallyDrop<IoUring>,
    /// Set once the kernel has refused a submission. The entries left behind must never be seen.
    abandoned: bool,
}

impl Ring {
    /// The most requests in one call. Rings count against `RLIMIT_MEMLOCK`, so they are small.
    pub(crate) const ENTRIES: usize = 64;

    pub(crate) fn new() -> io::Result<Self> {
        if let Some(probed) = PROBED.try_lock().ok().and_then(|mut probed| probed.take()) {
            return Ok(probed);
        }
        let ring = IoUring::builder().dontfork().build(Self::ENTRIES as u32)?;
        Ok(Self { ring: ManuallyDrop::new(ring), abandoned: false })
    }

    /// Makes up to [`Self::ENTRIES`] transfers, in order. Any that the ring could not make is
    /// left untouched and without a result.
    pub(crate) fn perform<'a>(&mut self, requests: &mut [impl AsMut<Request<'a>>]) {
        if self.abandoned {
            return;
        }
        let mut queue = self.ring.submission();
        for (index, request) in requests.iter_mut().enumerate() {
            let entry = request.as_mut().entry().user_data(index as u64);
            // SAFETY: the socket and the buffer are borrowed until this function returns. By then
            // the entry has completed, or lies in a ring that is never entered again.
            if unsafe { queue.push(&entry) }.is_err() {
                break;
            }
        }
        let queued = queue.len();
        drop(queue);

        let mut submitted = 0;
        while submitted < queued && !self.abandoned {
            // The kernel stops early after an entry that it could not prepare.
            self.abandoned = !matches!(self.ring.submit(), Ok(1..));
            submitted = queued - self.ring.submission().len();
        }
        while submitted > 0 {
            for completion in self.ring.completion() {
                requests[completion.user_data() as usize].as_mut().result =
                    transfer_result(completion.result());
                submitted -= 1;
            }
            if submitted > 0 {
                self.await_completion();
            }
        }
    }

    /// Not reached on known kernels, but a buffer must outlive its request on any.
    #[cold]
    fn await_completion(&self) {
        let mut entry =
            libc::pollfd { fd: self.ring.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let _ = super::syscall::poll(std::slice::from_mut(&mut entry), None);
    }
}

/// `None` if the failure is the ring's own, so that the plain call may still succeed.
fn transfer_result(returned: i32) -> Option<io::Result<usize>> {
    match -returned {
        ..=0 => Some(Ok(returned as usize)),
        libc::ENOMEM | libc::ECANCELED | libc::EINTR => None,
        errno => Some(Err(io::Error::from_raw_os_error(errno))),
    }
}

impl<'a> AsMut<Request<'a>> for Request<'a> {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

/// Checks that a ring can be made, and that it sends and receives without ever waiting.
pub(crate) fn probe_uring() -> io::Result<()> {
    let mut ring = Ring::new()?;
    let (near, far) = UnixStream::pair()?;
    let (mut early, mut late) = ([0], [0]);
    // A kernel that held the first request back would give it a byte, so the probe ends anyway.
    let mut requests = [
        Transfer::recv(near.as_fd(), &mut early),
        Transfer::send(far.as_fd(), b"ab"),
        Transfer::recv(near.as_fd(), &mut late),
    ]
    .map(Request::new);
    ring.perform(&mut requests);
    match requests.map(|request| request.result) {
        [Some(Err(empty)), Some(Ok(2)), Some(Ok(1))]
            if empty.kind() == io::ErrorKind::WouldBlock && late == *b"a" =>
        {
            *PROBED.lock().unwrap_or_else(|poisoned| poisoned.into_inner()) = Some(ring);
            Ok(())
        }
        _ => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "the ring does not complete socket reads and writes as they are submitted",
        )),
    }
}
