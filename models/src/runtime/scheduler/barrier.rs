use loom::sync::atomic::{Ordering::SeqCst, fence};

pub(super) fn light() {
    fence(SeqCst);
}

pub(super) use light as heavy;
