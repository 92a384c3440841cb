//! Linux's additions to sockets, as in [`std::os::linux::net`].

use std::io;
pub use std::os::linux::net::*;

use socket2::SockRef;

use self::sealed::Sealed;

mod sealed {
    pub trait Sealed {}
}

/// Linux's options for a TCP connection, be it vstd's or std's.
pub trait TcpStreamExt: Sealed {
    /// Sets `TCP_QUICKACK`, with which data is acknowledged at once. The kernel may clear it again.
    fn set_quickack(&self, quickack: bool) -> io::Result<()>;

    /// Whether `TCP_QUICKACK` is set.
    fn quickack(&self) -> io::Result<bool>;
}

impl Sealed for std::net::TcpStream {}

impl TcpStreamExt for std::net::TcpStream {
    fn set_quickack(&self, quickack: bool) -> io::Result<()> {
        SockRef::from(self).set_tcp_quickack(quickack)
    }

    fn quickack(&self) -> io::Result<bool> {
        SockRef::from(self).tcp_quickack()
    }
}

impl Sealed for crate::net::TcpStream {}

impl TcpStreamExt for crate::net::TcpStream {
    fn set_quickack(&self, quickack: bool) -> io::Result<()> {
        self.0.std().set_quickack(quickack)
    }

    fn quickack(&self) -> io::Result<bool> {
        self.0.std().quickack()
    }
}
