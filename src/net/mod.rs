//! TCP and UDP, as in [`std::net`]. A call that has to wait unmounts a virtual thread.
//!
//! Addresses and [`ToSocketAddrs`] are std's own. Each socket converts to and from its
//! counterpart in std with [`From`], for code that wants that one.
//!
//! ```
//! use vstd::io::{Read, Write};
//! use vstd::net::{TcpListener, TcpStream};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let mut client = TcpStream::connect(listener.local_addr()?)?;
//! vstd::thread::spawn(move || listener.accept()?.0.write_all(b"hello"));
//!
//! let mut greeting = String::new();
//! client.read_to_string(&mut greeting)?;
//! assert_eq!(greeting, "hello");
//! # Ok::<(), vstd::io::Error>(())
//! ```

pub use std::net::*;

#[cfg(linux_kernel)]
pub(crate) mod socket;
#[cfg(linux_kernel)]
mod tcp_listener;
#[cfg(linux_kernel)]
mod tcp_stream;
#[cfg(linux_kernel)]
mod udp;

#[cfg(linux_kernel)]
pub use {
    tcp_listener::{Incoming, TcpListener},
    tcp_stream::TcpStream,
    udp::UdpSocket,
};
