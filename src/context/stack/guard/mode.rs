//! Chooses the kind of guard.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::markers;
use crate::context::error::StartError;

/// How stacks are guarded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GuardMode {
    Auto,
    Madvise,
    Mprotect,
}

static ROTATES: AtomicBool = AtomicBool::new(false);

pub fn choose(wanted: GuardMode) -> Result<GuardMode, StartError> {
    let markers = wanted != GuardMode::Mprotect && markers::work()?;
    if wanted == GuardMode::Madvise && !markers {
        let reason = "MADV_GUARD_INSTALL does not work here (it needs Linux 6.13)";
        return Err(StartError::GuardUnavailable(reason.to_owned()));
    }
    ROTATES.store(!markers, Relaxed);
    Ok(if markers { GuardMode::Madvise } else { GuardMode::Mprotect })
}

pub fn rotates() -> bool {
    ROTATES.load(Relaxed)
}
