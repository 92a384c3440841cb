//! Sending and receiving datagrams, each of which moves whole or not at all.

use std::ffi::c_int;
use std::io;

use socket2::{SockAddr, SockRef};

use super::{Direction, Kind, Socket, StdSocket};
use crate::driver::transfer::recv_from;

impl<T: StdSocket> Socket<T> {
    pub(crate) fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut call = self.call("recv", Direction::Read)?;
        call.run(|how| self.recv_once(how, buffer))
    }

    pub(crate) fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SockAddr)> {
        self.recv_from_with("recv", 0, buffer)
    }

    pub(crate) fn peek_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SockAddr)> {
        self.recv_from_with("peek", libc::MSG_PEEK, buffer)
    }

    fn recv_from_with(
        &self,
        name: &'static str,
        flags: c_int,
        buffer: &mut [u8],
    ) -> io::Result<(usize, SockAddr)> {
        self.call(name, Direction::Read)?
            .run(|how| recv_from(self.fd(), buffer, flags | how.flags()))
    }

    pub(crate) fn send(&self, buffer: &[u8]) -> io::Result<usize> {
        self.call("send", Direction::Write)?.run(|how| self.send_once(how, buffer))
    }

    pub(crate) fn send_to(&self, buffer: &[u8], target: &SockAddr) -> io::Result<usize> {
        let mut call = self.call("send", Direction::Write)?;
        if T::KIND == Kind::UnixDatagram {
            // The wait is for room in the target's queue, of which only its peers are told.
            call = call.unannounced();
        }
        let socket = SockRef::from(self.std());
        call.run(|how| socket.send_to_with_flags(buffer, target, how.flags() | libc::MSG_NOSIGNAL))
    }
}
