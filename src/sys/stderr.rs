//! Messages on standard error, with no lock and no allocation. A stuck thread may hold std's lock,
//! and a signal handler can use neither.

use std::fmt::{self, Display, Write as _};
use std::io::Write as _;

/// Prints a line of vstd's own.
pub(crate) fn warn(message: impl Display) {
    print(format_args!("vstd: {message}\n"));
}

/// Prints `text`, and aborts.
#[cfg(virtual_threads)]
pub(crate) fn die(text: impl Display) -> ! {
    print(text);
    std::process::abort()
}

pub(crate) fn print(text: impl Display) {
    let mut buffer = Buffer { bytes: [0; _], len: 0 };
    let _ = write!(buffer, "{text}");
    buffer.flush();
}

/// Makes one write of a short message, so that no other thread's lands inside it.
struct Buffer {
    bytes: [u8; 1024],
    len: usize,
}

impl Buffer {
    fn flush(&mut self) {
        write(&self.bytes[..std::mem::take(&mut self.len)]);
    }
}

impl fmt::Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if text.len() > self.bytes.len() - self.len {
            self.flush();
        }
        match self.bytes[self.len..].get_mut(..text.len()) {
            Some(room) => {
                room.copy_from_slice(text.as_bytes());
                self.len += text.len();
            }
            None => write(text.as_bytes()),
        }
        Ok(())
    }
}

fn write(bytes: &[u8]) {
    #[cfg(unix)]
    // SAFETY: the file is never dropped, so it only borrows the descriptor, as std's stderr does.
    let mut stderr = std::mem::ManuallyDrop::new(unsafe {
        <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(2)
    });
    #[cfg(windows)]
    // SAFETY: the file is never dropped, so it only borrows the handle, as std's stderr does.
    let mut stderr = std::mem::ManuallyDrop::new(unsafe {
        use std::os::windows::io::{AsRawHandle, FromRawHandle};
        std::fs::File::from_raw_handle(std::io::stderr().as_raw_handle())
    });
    // Elsewhere std offers no way around its lock.
    #[cfg(not(any(unix, windows)))]
    let mut stderr = std::io::stderr();
    let _ = stderr.write_all(bytes);
}
