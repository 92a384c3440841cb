//! Sockets as other code sees and changes them, through their descriptors.

use std::io::{Read, Write};

use socket2::SockRef;

use super::lib::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use super::lib::os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use super::lib::os::unix::net::UnixStream;
use super::tcp::{listen, pair, read_all};
use super::*;

fn flags(socket: &impl AsFd) -> [i32; 2] {
    // SAFETY: these commands only read the flags of an open descriptor.
    [libc::F_GETFL, libc::F_GETFD]
        .map(|get| unsafe { libc::fcntl(socket.as_fd().as_raw_fd(), get) })
}

/// Makes `reader` wait for a byte, so that it is known to whatever watches sockets.
fn wait_once(t: &Trial, mut writer: impl Write + Send, mut reader: impl Read) {
    t.see(t.both(|| soon(|| writer.write(b"x")), || reader.read(&mut [0])));
}

pub fn descriptors_are_blocking_and_close_on_exec(t: &Trial) {
    let (listener, address) = listen();
    let connect = || TcpStream::connect_timeout(&address, Duration::MAX).unwrap();
    let (client, server) = t.both(|| soon(connect), || listener.accept().unwrap().0);
    wait_once(t, &client, &server);
    t.see([flags(&listener), flags(&client), flags(&server), flags(&server.try_clone().unwrap())]);
    t.see([flags(&pair().0), flags(&UdpSocket::bind("127.0.0.1:0").unwrap())]);
    t.see(flags(&UnixStream::pair().unwrap().0));
    server.set_nonblocking(true).unwrap();
    t.see(flags(&server));
}

pub fn nothing_is_read_ahead(t: &Trial) {
    let (mut client, mut server) = pair();
    t.see(t.both(move || soon(|| client.write(b"abc")), || server.read(&mut [0])));
    t.see(read_all(std::net::TcpStream::from(OwnedFd::from(server))));
}

pub fn nothing_is_accepted_ahead(t: &Trial) {
    let (listener, address) = listen();
    let connect = || [1, 2].map(|byte| TcpStream::connect(address)?.write(&[byte]));
    t.see(t.both(|| soon(connect), || read_all(listener.accept().unwrap().0)));
    let listener = std::net::TcpListener::from(OwnedFd::from(listener));
    t.see(read_all(listener.accept().unwrap().0));
}

pub fn an_adopted_descriptor_keeps_its_settings(t: &Trial) {
    let (client, server) = pair();
    wait_once(t, &client, &server);
    server.set_read_timeout(Some(MOMENT)).unwrap();
    // SAFETY: the descriptor has just lost its owner.
    let mut server = unsafe { TcpStream::from_raw_fd(server.into_raw_fd()) };
    t.see((server.read_timeout(), server.read(&mut [0])));
    server.set_read_timeout(None).unwrap();
    wait_once(t, &client, &server);
    server.set_nonblocking(true).unwrap();
    t.see(TcpStream::from(OwnedFd::from(server)).read(&mut [0]));
}

pub fn changes_made_elsewhere_take_effect(t: &Trial) {
    let (client, mut server) = pair();
    let outside = socket2::Socket::from(server.as_fd().try_clone_to_owned().unwrap());
    wait_once(t, &client, &server);
    outside.set_read_timeout(Some(MOMENT)).unwrap();
    t.see((server.read(&mut [0]), server.read_timeout()));
    outside.set_read_timeout(None).unwrap();
    outside.set_nonblocking(true).unwrap();
    t.see(server.read(&mut [0]));
    server.set_nonblocking(true).unwrap();
    outside.set_nonblocking(false).unwrap();
    wait_once(t, &client, &server);
}

pub fn a_listeners_timeout_bounds_accept_and_is_inherited(t: &Trial) {
    let (listener, address) = listen();
    SockRef::from(&listener).set_read_timeout(Some(MOMENT)).unwrap();
    t.see(listener.accept());
    let _client = TcpStream::connect(address).unwrap();
    let mut server = listener.incoming().flatten().next().unwrap();
    t.see((server.read_timeout(), server.read(&mut [0])));
}

pub fn shutting_a_listener_down_ends_accept(t: &Trial) {
    let (listener, _) = listen();
    let stop = || SockRef::from(&listener).shutdown(Shutdown::Both);
    t.see(t.crowd(2, |_| listener.accept(), || soon(stop)));
}

pub fn a_low_water_mark_delays_a_read(t: &Trial) {
    let (mut client, mut server) = pair();
    let (socket, mark) = (server.as_raw_fd(), &4_i32 as *const i32);
    // SAFETY: the option takes one `int`.
    t.see(unsafe { libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_RCVLOWAT, mark.cast(), 4) });
    client.set_nodelay(true).unwrap();
    let send = || (client.write(b"ab"), soon(|| client.write(b"cdef")));
    t.see(t.both(send, || server.read(&mut [0; 4])));
}

pub fn dropping_the_last_clone_ends_the_stream(t: &Trial) {
    let (client, server) = pair();
    wait_once(t, &client, &server);
    let clone = server.try_clone().unwrap();
    drop(server);
    wait_once(t, &client, &clone);
    t.see(t.both(|| soon(|| drop(clone)), || read_all(&client)));
}

pub fn a_descriptor_of_the_wrong_kind_gives_errors(t: &Trial) {
    let file = || OwnedFd::from(tempfile::tempfile().unwrap());
    let mut stream = TcpStream::from(file());
    t.see((stream.read(&mut [0]), stream.write(b"x"), stream.peer_addr(), stream.read_timeout()));
    t.see_shape(stream);
    t.see(TcpListener::from(file()).accept());
    t.see(TcpListener::from(OwnedFd::from(pair().0)).accept());
    t.see(TcpStream::from(OwnedFd::from(listen().0)).read(&mut [0]));
}

compare!(descriptor:
    descriptors_are_blocking_and_close_on_exec,
    nothing_is_read_ahead,
    nothing_is_accepted_ahead,
    an_adopted_descriptor_keeps_its_settings,
    changes_made_elsewhere_take_effect,
    a_listeners_timeout_bounds_accept_and_is_inherited,
    shutting_a_listener_down_ends_accept,
    a_low_water_mark_delays_a_read,
    dropping_the_last_clone_ends_the_stream,
    a_descriptor_of_the_wrong_kind_gives_errors,
);
