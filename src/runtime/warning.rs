//! Prints vstd's own messages.

use std::io::Write;

pub(crate) fn warn(message: &str) {
    print_unlocked(&format!("vstd: {message}\n"));
}

/// Does without std's lock on standard error, which a stuck thread may hold.
pub(super) fn print_unlocked(text: &str) {
    #[cfg(unix)]
    // SAFETY: the file is never dropped, so it only borrows the descriptor, as std's stderr does.
    let mut stderr = std::mem::ManuallyDrop::new(unsafe {
        <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(2)
    });
    #[cfg(not(unix))]
    let mut stderr = std::io::stderr();
    let _ = stderr.write_all(text.as_bytes());
}
