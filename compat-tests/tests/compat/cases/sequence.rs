//! Plays the random scripts. A step that would wait for ever is left out.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};

use super::lib::net::{Shutdown, TcpStream, UdpSocket};
use super::lib::os::unix::net::{UnixDatagram, UnixStream};
use super::lib::sync::{Condvar, Mutex, PoisonError, RwLock, RwLockWriteGuard, TryLockError, mpsc};
use super::*;
use crate::scripts::{ChannelOp, LockOp, SocketOp, Step};

const BRIEFLY: Duration = Duration::from_micros(20);

fn play<Op>(t: &Trial, step: &Step<Op>, action: impl FnOnce() + Send) {
    if step.elsewhere { t.elsewhere(action) } else { action() }
}

pub fn channels(t: &Trial, script: &[Step<ChannelOp>]) {
    play_channel(t, script, mpsc::channel(), |sender, message| {
        sender.send(message).map_err(Into::into)
    });
    for bound in [0, 1, 5] {
        play_channel(t, script, mpsc::sync_channel(bound), mpsc::SyncSender::try_send);
    }
}

fn play_channel<S: Clone + Send>(
    t: &Trial,
    script: &[Step<ChannelOp>],
    (sender, receiver): (S, mpsc::Receiver<usize>),
    send: fn(&S, usize) -> Result<(), mpsc::TrySendError<usize>>,
) {
    let (mut senders, mut receiver, mut queued) = (vec![sender], Some(receiver), 0);
    for step in script {
        play(t, step, || {
            let index = step.target.checked_rem(senders.len());
            let mut took = |count: usize| queued -= count;
            match (step.op, index, &receiver) {
                (ChannelOp::Send, Some(index), _) => {
                    let sent = send(&senders[index], step.size);
                    t.see(sent);
                    queued += usize::from(sent.is_ok());
                }
                (ChannelOp::TryRecv, _, Some(from)) => t.see(from.try_recv().inspect(|_| took(1))),
                (ChannelOp::RecvTimeout, _, Some(from)) => {
                    t.see(from.recv_timeout(BRIEFLY).inspect(|_| took(1)))
                }
                (ChannelOp::Drain, _, Some(from)) => {
                    t.see(from.try_iter().inspect(|_| took(1)).collect::<Vec<_>>())
                }
                (ChannelOp::Recv, _, Some(from)) if queued > 0 || index.is_none() => {
                    t.see(from.recv().inspect(|_| queued -= 1));
                }
                (ChannelOp::CloneSender, Some(index), _) => senders.push(senders[index].clone()),
                (ChannelOp::DropSender, Some(index), _) => drop(senders.remove(index)),
                (ChannelOp::DropReceiver, ..) => receiver = None,
                _ => {}
            }
        });
    }
    drop(senders);
    t.see(receiver.map(Vec::from_iter));
}

/// The guard, poisoned or not, if the lock was free.
fn taken<G: std::fmt::Debug>(t: &Trial, attempt: Result<G, TryLockError<G>>) -> Option<G> {
    t.see(&attempt);
    match attempt {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poison)) => Some(poison.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

pub fn locks(t: &Trial, script: &[Step<LockOp>]) {
    let (mutex, lock, condvar) = (Mutex::new(0), RwLock::new(0), Condvar::new());
    let (mut guards, mut writers, mut readers) = (Vec::new(), Vec::new(), Vec::new());
    for step in script {
        match step.op {
            LockOp::Lock => guards.extend(taken(t, mutex.try_lock())),
            LockOp::Write => writers.extend(taken(t, lock.try_write())),
            LockOp::Read => readers.extend(taken(t, lock.try_read())),
            LockOp::Wait => {
                if let Some(guard) = guards.pop() {
                    let waited = condvar.wait_timeout(guard, BRIEFLY);
                    t.see(&waited);
                    guards.push(waited.unwrap_or_else(PoisonError::into_inner).0);
                }
            }
            LockOp::Downgrade => readers.extend(writers.pop().map(RwLockWriteGuard::downgrade)),
            LockOp::Release if step.target % 2 == 0 => guards.clear(),
            LockOp::Release => drop((writers.pop(), readers.pop())),
            LockOp::Unwind => unwind_with(|| (guards.pop(), writers.pop(), readers.pop())),
            LockOp::ClearPoison if step.target % 2 == 0 => mutex.clear_poison(),
            LockOp::ClearPoison => lock.clear_poison(),
        }
        guards.iter_mut().for_each(|guard| **guard += step.size);
        writers.iter_mut().for_each(|writer| **writer += step.size);
        play(t, step, || t.see((&mutex, &lock)));
    }
}

/// Whether `socket` has one of `events` within `millis`, or ever if that is negative.
fn poll(socket: &impl AsRawFd, events: i16, millis: i32) -> bool {
    let mut entry = libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 };
    // SAFETY: `entry` is one valid entry.
    unsafe { libc::poll(&mut entry, 1, millis) == 1 }
}

fn queued_bytes(socket: &impl AsRawFd) -> usize {
    let mut count = 0_i32;
    // SAFETY: the request writes one `int`.
    assert_eq!(unsafe { libc::ioctl(socket.as_raw_fd(), libc::FIONREAD, &mut count) }, 0);
    count as usize
}

/// What differs between the kinds of socket. Those without a call use the nearest they have.
trait Endpoint: Sized {
    /// Plays a step that sends `bytes` or receives into them, or else shuts the socket down.
    fn transfer(&mut self, op: SocketOp, bytes: &mut [u8], peer: &Self) -> io::Result<usize>;
}

fn transfer_stream(
    mut stream: impl Read + Write,
    op: SocketOp,
    bytes: &mut [u8],
) -> io::Result<usize> {
    let (front, back) = bytes.split_at_mut(bytes.len() / 3);
    match op {
        SocketOp::WriteVectored => {
            stream.write_vectored(&[IoSlice::new(front), IoSlice::new(back)])
        }
        SocketOp::ReadVectored => stream.read_vectored(&mut [front, back].map(IoSliceMut::new)),
        SocketOp::Write => stream.write(bytes),
        _ => stream.read(bytes),
    }
}

impl Endpoint for TcpStream {
    /// Waits until the peer has what was sent, so that the next step's result is certain.
    fn transfer(&mut self, op: SocketOp, bytes: &mut [u8], peer: &Self) -> io::Result<usize> {
        match op {
            SocketOp::Peek => self.peek(bytes),
            // Data that meets a stream shut for reading draws a reset, at a time of its own.
            SocketOp::Shutdown(_) => {
                if !poll(peer, libc::POLLRDHUP, 0) {
                    self.shutdown(Shutdown::Write)?;
                    poll(peer, libc::POLLRDHUP, -1);
                }
                Ok(0)
            }
            SocketOp::Write | SocketOp::WriteVectored => {
                let before = queued_bytes(peer);
                let sent = transfer_stream(&*self, op, bytes)?;
                test_support::eventually("the bytes arrive", || {
                    queued_bytes(peer) == before + sent
                });
                Ok(sent)
            }
            _ => transfer_stream(self, op, bytes),
        }
    }
}

impl Endpoint for UnixStream {
    fn transfer(&mut self, op: SocketOp, bytes: &mut [u8], _: &Self) -> io::Result<usize> {
        match op {
            SocketOp::Shutdown(how) => self.shutdown(how).map(|()| 0),
            _ => transfer_stream(self, op, bytes),
        }
    }
}

impl Endpoint for UdpSocket {
    fn transfer(&mut self, op: SocketOp, bytes: &mut [u8], peer: &Self) -> io::Result<usize> {
        let sent = match op {
            SocketOp::Read => return self.recv(bytes),
            SocketOp::ReadVectored => return Ok(self.recv_from(bytes)?.0),
            SocketOp::Peek => return self.peek(bytes),
            // Only the arrival of a first datagram can be awaited.
            SocketOp::Write if !poll(peer, libc::POLLIN, 0) => self.send(bytes)?,
            SocketOp::WriteVectored if !poll(peer, libc::POLLIN, 0) => {
                self.send_to(bytes, peer.local_addr()?)?
            }
            _ => return Ok(0),
        };
        poll(peer, libc::POLLIN, -1);
        Ok(sent)
    }
}

impl Endpoint for UnixDatagram {
    fn transfer(&mut self, op: SocketOp, bytes: &mut [u8], _: &Self) -> io::Result<usize> {
        match op {
            SocketOp::Shutdown(how) => self.shutdown(how).map(|()| 0),
            SocketOp::Write | SocketOp::WriteVectored => self.send(bytes),
            SocketOp::ReadVectored => Ok(self.recv_from(bytes)?.0),
            _ => self.recv(bytes),
        }
    }
}

/// Defines a player. The settings are inherent methods, which no trait names.
macro_rules! socket_player {
    ($name:ident, $pair:expr) => {
        pub fn $name(t: &Trial, script: &[Step<SocketOp>]) {
            let (mut ends, mut nonblocking) = (Vec::from(<[_; 2]>::from($pair)), [false; 2]);
            for (turn, step) in script.iter().enumerate() {
                let side = step.target % 2;
                play(t, step, || {
                    let mut end = ends.remove(side);
                    let timeout = end.read_timeout().unwrap();
                    let waits_for_ever =
                        !nonblocking[side] && timeout.is_none() && !poll(&end, libc::POLLIN, 0);
                    match step.op {
                        SocketOp::Nonblocking(on) => {
                            t.see(end.set_nonblocking(on).map(|()| nonblocking[side] = on))
                        }
                        SocketOp::Timeout(millis) => {
                            t.see(end.set_read_timeout(millis.map(Duration::from_millis)))
                        }
                        SocketOp::Clone => end = end.try_clone().unwrap(),
                        SocketOp::Adopt => end = OwnedFd::from(end).into(),
                        SocketOp::Read | SocketOp::ReadVectored | SocketOp::Peek
                            if waits_for_ever => {}
                        op => {
                            let mut bytes = pattern(turn + step.size).split_off(turn);
                            t.see((op, end.transfer(op, &mut bytes, &ends[0]), bytes));
                        }
                    }
                    t.see(timeout);
                    ends.insert(side, end);
                });
            }
        }
    };
}

fn tcp_pair() -> (TcpStream, TcpStream) {
    let (client, server) = tcp::pair();
    client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
    (client, server)
}

fn udp_pair() -> (UdpSocket, UdpSocket) {
    let ((near, near_address), (far, far_address)) = (udp::bind(), udp::bind());
    near.connect(far_address).and(far.connect(near_address)).unwrap();
    (near, far)
}

socket_player!(tcp_streams, tcp_pair());
socket_player!(unix_streams, UnixStream::pair().unwrap());
socket_player!(udp_sockets, udp_pair());
socket_player!(unix_datagrams, UnixDatagram::pair().unwrap());
