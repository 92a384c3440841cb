use loom::sync::atomic::{Ordering::SeqCst, fence};

pub(crate) fn light() {
    fence(SeqCst);
}

pub(crate) use light as heavy;
