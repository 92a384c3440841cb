//! Reading and writing byte streams.
//!
//! A blocking write goes on until all is sent, and a blocking read until it has the socket's
//! low-water mark. An attempt does neither, so a call that has moved some bytes may continue.

use std::io::{self, IoSlice, IoSliceMut};
use std::ops::Deref;

use socket2::SockRef;

use super::call::{Attempt, has_ended};
use super::{Direction, Socket, StdSocket};
use crate::driver::syscall::low_water_mark;
use crate::driver::syscall::would_block;
use crate::driver::transfer::{MOST_SLICES, peek, recv_vectored};

impl<T: StdSocket> Socket<T> {
    #[inline]
    pub(crate) fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len();
        self.read_with(
            room,
            #[inline(always)]
            |how, done| self.recv_once(how, &mut buffer[done..]),
        )
    }

    pub(crate) fn read_vectored(&self, slices: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let count = slices.len().min(MOST_SLICES);
        let slices = &mut slices[..count];
        match total_len(slices) {
            0 => Ok(0),
            room => self.read_with(room, |how, done| match position(slices, done) {
                _ if done == 0 => recv_vectored(self.fd(), slices, how.flags()),
                (index, at) => self.recv_once(how, &mut slices[index][at..]),
            }),
        }
    }

    /// `recv` is told how many bytes the call has received so far.
    #[inline(always)]
    fn read_with(
        &self,
        room: usize,
        mut recv: impl FnMut(Attempt, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut call = self.call("read", Direction::Read)?;
        let received = match call.run(
            #[inline(always)]
            |how| recv(how, 0),
        ) {
            Err(error) if room == 0 => return call.end_empty_read(error),
            result => result?,
        };
        if received == 0 && room != 0 {
            return self.shared.take_deferred_error().map_or(Ok(0), Err);
        }
        if received == room || call.is_plain() {
            return Ok(received);
        }
        if self.shared.is_private(self.fd()) {
            call.note_drained();
            return Ok(received);
        }
        Ok(call.go_on(received, self.least_read(room), |_, how, done| recv(how, done)))
    }

    fn least_read(&self, room: usize) -> usize {
        low_water_mark(self.fd()).unwrap_or(1).min(room)
    }

    pub(crate) fn peek_stream(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len();
        let mut peek = |flags| peek(self.fd(), buffer, flags);
        let mut call = self.call("peek", Direction::Read)?;
        if room == 0 {
            return call.run(|how| peek(how.flags())).or_else(|error| call.end_empty_read(error));
        }
        call.run(|how| peek(how.flags())).and_then(|mut seen| {
            if (1..room).contains(&seen) && !call.is_plain() && !self.shared.is_private(self.fd()) {
                let least = self.least_read(room);
                // Each peek starts again from the first byte. If time runs out, what is there wins.
                let _ = call.run(|how| {
                    seen = peek(how.flags())?;
                    let is_final = seen >= least || has_ended(self.fd(), libc::POLLRDHUP);
                    if is_final { Ok(()) } else { Err(would_block()) }
                });
            }
            match seen {
                0 => self.shared.take_deferred_error().map_or(Ok(0), Err),
                _ => Ok(seen),
            }
        })
    }

    #[inline]
    pub(crate) fn write(&self, buffer: &[u8]) -> io::Result<usize> {
        self.write_with(
            buffer.len(),
            #[inline(always)]
            |how, done| self.send_once(how, &buffer[done..]),
        )
    }

    pub(crate) fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let slices = &slices[..slices.len().min(MOST_SLICES)];
        let socket = SockRef::from(self.std());
        match total_len(slices) {
            0 => Ok(0),
            len => self.write_with(len, |how, done| {
                if done == 0 {
                    // This can raise `SIGPIPE`, as std's `writev` can.
                    return socket.send_vectored_with_flags(slices, how.flags());
                }
                let mut rest = &mut slices.to_vec()[..];
                IoSlice::advance_slices(&mut rest, done);
                socket.send_vectored_with_flags(rest, how.flags() | libc::MSG_NOSIGNAL)
            }),
        }
    }

    /// `send` is told how many bytes the call has sent so far.
    #[inline(always)]
    fn write_with(
        &self,
        len: usize,
        mut send: impl FnMut(Attempt, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut call = self.call("write", Direction::Write)?;
        match call.run(
            #[inline(always)]
            |how| send(how, 0),
        ) {
            Ok(sent) if sent == len || call.is_plain() => Ok(sent),
            Ok(sent) => Ok(call.go_on(sent, len, |_, how, done| send(how, done))),
            Err(error) if error.raw_os_error() == Some(libc::EPIPE) => {
                Err(self.shared.take_deferred_error().unwrap_or(error))
            }
            Err(error) => Err(error),
        }
    }
}

fn total_len(slices: &[impl Deref<Target = [u8]>]) -> usize {
    slices.iter().fold(0, |total, slice| total.saturating_add(slice.len()))
}

/// The slice that holds the byte at `offset`, and the byte's place in it.
fn position(slices: &[IoSliceMut<'_>], mut offset: usize) -> (usize, usize) {
    let mut index = 0;
    while offset >= slices[index].len() {
        offset -= slices[index].len();
        index += 1;
    }
    (index, offset)
}
