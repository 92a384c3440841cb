pub(crate) mod syscall {
    use std::io;
    use std::os::fd::BorrowedFd;

    use loom::sync::atomic::{AtomicU32, Ordering::Relaxed};

    loom::lazy_static! {
        /// The connections that wait at the one listener. It orders nothing, so the gate has to.
        pub(crate) static ref BACKLOG: AtomicU32 = AtomicU32::new(0);
    }

    pub(crate) fn poll_now(_: BorrowedFd<'_>, events: i16) -> io::Result<i16> {
        Ok(if BACKLOG.load(Relaxed) == 0 { 0 } else { events })
    }

    pub(crate) fn would_block() -> io::Error {
        io::ErrorKind::WouldBlock.into()
    }
}
