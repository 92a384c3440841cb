//! Why a start fails.

use std::io;

/// Why virtual threads cannot run.
#[derive(Debug)]
pub(crate) enum StartError {
    /// The C library or the CPU is not what we know.
    Unsupported(String),
    /// The kind of guard that was asked for cannot be had.
    GuardUnavailable(String),
    /// The process is short of something. A later call may succeed.
    Resources(io::Error),
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        Self::Resources(error)
    }
}

pub(super) fn require(condition: bool, otherwise: &str) -> Result<(), StartError> {
    if condition { Ok(()) } else { Err(StartError::Unsupported(otherwise.to_owned())) }
}
