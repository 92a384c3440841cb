//! Conversions between std's addresses and the kernel's.

use std::ffi::OsStr;
use std::io;
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net as unix;

use socket2::SockAddr;

pub(crate) fn to_internet(address: &SockAddr) -> io::Result<SocketAddr> {
    let invalid = || io::Error::new(io::ErrorKind::InvalidInput, "invalid argument");
    address.as_socket().ok_or_else(invalid)
}

pub(crate) fn from_unix(address: &unix::SocketAddr) -> io::Result<SockAddr> {
    match address.as_abstract_name() {
        Some(name) => SockAddr::unix(OsStr::from_bytes(&[&[0], name].concat())),
        None => SockAddr::unix(address.as_pathname().unwrap_or("".as_ref())),
    }
}

/// Does not fail for a sender's odd address, since its datagram has been received by now. std
/// cannot be given a path that fills the address with no terminator, so that one becomes unnamed.
pub(crate) fn to_unix(address: &SockAddr) -> io::Result<unix::SocketAddr> {
    let named = match address.as_abstract_namespace() {
        Some(name) => unix::SocketAddr::from_abstract_name(name).ok(),
        None => address.as_pathname().and_then(|path| unix::SocketAddr::from_pathname(path).ok()),
    };
    named.map_or_else(|| unix::SocketAddr::from_pathname(""), Ok)
}
