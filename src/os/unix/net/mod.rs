//! Unix domain sockets, as in [`std::os::unix::net`]. A call that has to wait unmounts a virtual
//! thread.
//!
//! ```
//! use vstd::io::{Read, Write};
//! use vstd::os::unix::net::UnixStream;
//!
//! let (mut near, mut far) = UnixStream::pair()?;
//! vstd::thread::spawn(move || far.write_all(b"hello"));
//!
//! let mut greeting = String::new();
//! near.read_to_string(&mut greeting)?;
//! assert_eq!(greeting, "hello");
//! # Ok::<(), vstd::io::Error>(())
//! ```

pub use std::os::unix::net::*;

mod datagram;
mod listener;
mod stream;

pub use datagram::UnixDatagram;
pub use listener::{Incoming, UnixListener};
pub use stream::UnixStream;
