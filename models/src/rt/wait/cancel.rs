//! One scope with no deadline, for the real blocker.

use std::io;
use std::time::Instant;

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::rt::OnCancel;

loom::lazy_static! {
    pub(crate) static ref IS_CANCELLED: AtomicBool = AtomicBool::new(false);
}

pub(crate) fn may_end(on_cancel: OnCancel) -> bool {
    on_cancel != OnCancel::KeepWaiting
}

pub(crate) fn ends_wait(_: OnCancel) -> bool {
    IS_CANCELLED.load(Relaxed)
}

pub(crate) fn deadline(_: OnCancel) -> Option<Instant> {
    None
}

pub(crate) fn sooner(own: Option<Instant>, _of_scope: Option<Instant>) -> Option<Instant> {
    own
}

pub(crate) fn note_given_up() {}

pub(crate) fn error() -> io::Error {
    io::Error::other("cancelled")
}
