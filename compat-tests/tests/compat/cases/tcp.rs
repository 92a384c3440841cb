use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};

use socket2::{Domain, SockRef, Socket, Type};

use super::lib::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use super::lib::os::linux::net::TcpStreamExt;
use super::lib::thread;
use super::*;

/// More than the kernel buffers on loopback.
const FLOOD: usize = 16 << 20;

pub fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub fn pair() -> (TcpStream, TcpStream) {
    let (listener, address) = listen();
    (TcpStream::connect(address).unwrap(), listener.accept().unwrap().0)
}

/// A port that refuses connections, and that nobody else can take.
fn reserved_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

/// Only std can make an error whose `Debug` text is that of its constant ones.
fn described(error: io::Error) -> (ErrorKind, Option<i32>, String) {
    (error.kind(), error.raw_os_error(), error.to_string())
}

pub fn read_all(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn addresses_agree(t: &Trial) {
    for host in ["127.0.0.1", "::1", "localhost"] {
        // A machine may lack IPv6, and then both builds must say so.
        let Ok(listener) = TcpListener::bind((host, 0)).map_err(|error| t.see(error)) else {
            continue;
        };
        let address = listener.local_addr().unwrap();
        let (client, accepted) =
            t.both(|| soon(|| TcpStream::connect(address)), || listener.accept());
        let (client, (server, from)) = (client.unwrap(), accepted.unwrap());
        t.see([client.local_addr(), server.peer_addr()].map(|seen| seen.unwrap() == from));
        t.see([client.peer_addr(), server.local_addr()].map(|seen| seen.unwrap() == address));
        t.see_shape((&client, &listener, listener.incoming()));
        t.see_shape(format!("{server:#?}"));
    }
}

pub fn bad_addresses(t: &Trial) {
    let nowhere: &[SocketAddr] = &[];
    t.see((TcpStream::connect(nowhere), TcpListener::bind(nowhere)));
    for text in ["", "localhost", "localhost:port", "127.0.0.1:65536"] {
        t.see((TcpStream::connect(text), TcpListener::bind(text)));
    }
    let (_listener, taken) = listen();
    t.see(TcpListener::bind(taken));
    t.see(TcpStream::connect_timeout(&taken, Duration::ZERO));
    let (_reserved, closed) = reserved_port();
    t.see((TcpStream::connect(closed), TcpStream::connect_timeout(&closed, Duration::MAX)));
}

pub fn each_address_is_tried_in_turn(t: &Trial) {
    /// Another crate's implementation of std's trait, and one that blocks.
    struct Resolver(Vec<SocketAddr>);
    impl std::net::ToSocketAddrs for Resolver {
        type Iter = std::vec::IntoIter<SocketAddr>;
        fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
            soon(|| Ok(self.0.clone().into_iter()))
        }
    }
    let ((_listener, open), (_reserved, closed)) = (listen(), reserved_port());
    let stream = TcpStream::connect(Resolver(vec![closed, open])).unwrap();
    t.see(stream.peer_addr().unwrap() == open);
    let any_port = "127.0.0.1:0".to_socket_addrs().unwrap().next().unwrap();
    t.see_shape(TcpListener::bind(&[open, any_port][..]));
}

pub fn connect_times_out_on_a_full_backlog(t: &Trial) {
    let (listener, address) = reserved_port();
    listener.listen(0).unwrap();
    let _queued = TcpStream::connect(address).unwrap();
    let mut ready = libc::pollfd {
        fd: std::os::fd::AsRawFd::as_raw_fd(&listener),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: `ready` is one valid entry.
    assert_eq!(unsafe { libc::poll(&mut ready, 1, -1) }, 1);
    t.see(lasts(|| TcpStream::connect_timeout(&address, MOMENT).map_err(described)));
}

pub fn one_write_sends_everything(t: &Trial) {
    let bytes = pattern(FLOOD);
    let (mut client, server) = pair();
    t.see(t.both(
        || read_all(server) == bytes,
        || (client.write(&bytes), client.shutdown(Shutdown::Write)),
    ));

    let (mut client, server) = pair();
    let (front, back) = bytes.split_at(FLOOD / 3);
    let slices = [&[], front, &[], back].map(IoSlice::new);
    t.see(t.both(|| read_all(server) == bytes, move || client.write_vectored(&slices)));
}

pub fn a_timed_out_write_reports_what_it_sent(t: &Trial) {
    let (mut client, server) = pair();
    client.set_write_timeout(Some(MOMENT)).unwrap();
    let (bytes, mut sent) = (vec![0; FLOOD], 0);
    let error = loop {
        match client.write(&bytes) {
            Ok(count) => sent += count,
            Err(error) => break error,
        }
    };
    drop(client);
    t.see((error, read_all(server).len() == sent));
}

pub fn vectored_and_empty_buffers(t: &Trial) {
    let (mut client, mut server) = pair();
    t.see((client.write(&[]), client.write_vectored(&[]), client.flush()));
    t.see(server.read_vectored(&mut []));
    t.see(client.write_vectored(&[IoSlice::new(b"abc"); 2000]));
    t.see((server.read(&mut []), server.peek(&mut [])));
    let (mut first, mut second) = ([0; 1], [0; 4]);
    t.see(server.read_vectored(&mut [&mut first[..], &mut [], &mut second].map(IoSliceMut::new)));
    t.see((first, second));
}

pub fn an_empty_read_that_times_out_succeeds(t: &Trial) {
    let (_client, mut server) = pair();
    server.set_read_timeout(Some(MOMENT)).unwrap();
    t.see((server.read(&mut []), server.peek(&mut [])));
    server.set_nonblocking(true).unwrap();
    t.see((server.read(&mut []), server.peek(&mut [])));
}

pub fn peek_waits_and_consumes_nothing(t: &Trial) {
    let (client, server) = pair();
    let mut buffer = [0; 4];
    t.see(t.both(move || soon(|| (&client).write(b"ab")), || server.peek(&mut buffer)));
    t.see((buffer, read_all(&server), server.peek(&mut buffer)));
}

pub fn clones_share_timeouts_and_mode(t: &Trial) {
    let (client, mut server) = pair();
    let clone = server.try_clone().unwrap();
    clone.set_read_timeout(Some(MOMENT)).unwrap();
    t.see((server.read_timeout(), server.read(&mut [0]), server.peek(&mut [0])));
    clone.set_read_timeout(None).unwrap();
    clone.set_nonblocking(true).unwrap();
    t.see((server.read(&mut [0]), server.write(&vec![0; FLOOD]).map(|sent| sent < FLOOD)));
    clone.set_nonblocking(false).unwrap();
    drop(clone);
    t.see(t.both(|| soon(|| (&client).write(b"x")), || server.read(&mut [0])));
}

pub fn a_timeout_that_races_data_loses_none(t: &Trial) {
    let (mut client, mut server) = pair();
    client.set_nodelay(true).unwrap();
    server.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
    let tick = server.read_timeout().unwrap().unwrap();
    let send = move || {
        for byte in 0..5 {
            thread::sleep(tick);
            client.write_all(&[byte]).unwrap();
        }
    };
    let mut received = Vec::new();
    t.both(send, || {
        while let Err(error) = server.read_to_end(&mut received) {
            assert_eq!(error.kind(), ErrorKind::WouldBlock);
        }
    });
    t.see(received);
}

pub fn shutdown_wakes_readers_and_writers(t: &Trial) {
    let (_client, server) = pair();
    let clone = server.try_clone().unwrap();
    t.see(t.crowd(3, |_| (&server).read(&mut [0]), || soon(|| clone.shutdown(Shutdown::Read))));
    let flood = || (&server).write_all(&vec![0; FLOOD]);
    t.see(t.both(flood, || soon(|| clone.shutdown(Shutdown::Write))));
}

pub fn half_closed_streams_still_answer(t: &Trial) {
    let (mut client, mut server) = pair();
    let ask = || {
        client.write_all(b"ask").unwrap();
        (client.shutdown(Shutdown::Write), client.write(b"more"), read_all(&client))
    };
    t.see(t.both(ask, move || (read_all(&server), server.write(b"answer"))));
}

pub fn a_reset_is_reported_once(t: &Trial) {
    let (mut client, server) = pair();
    SockRef::from(&server).set_linger(Some(Duration::ZERO)).unwrap();
    t.see(t.both(|| soon(|| drop(server)), || client.read(&mut [0])));
    t.see((client.read(&mut [0]), client.write(b"x"), client.take_error()));
    t.see((client.peer_addr(), client.shutdown(Shutdown::Both)));
}

pub fn a_reset_ends_a_blocked_write_early(t: &Trial) {
    let (mut client, server) = pair();
    let leave = move || server.peek(&mut [0]).map(|_| soon(|| drop(server)));
    t.see(t.both(leave, || client.write(&vec![0; FLOOD]).map(|sent| sent < FLOOD)));
    t.see((client.write(b"x"), client.write(b"x")));
}

pub fn many_threads_read_one_stream(t: &Trial) {
    let (mut client, server) = pair();
    let read_one = |_| read_all((&server).take(1));
    let (mut bytes, _) = t.crowd(6, read_one, || soon(|| client.write_all(&pattern(6))));
    bytes.sort_unstable();
    t.see(bytes);
}

pub fn many_threads_accept_from_one_listener(t: &Trial) {
    let (listener, address) = listen();
    let accept = |index: usize| match index % 2 {
        0 => listener.incoming().next().unwrap().map(read_all),
        _ => listener.try_clone().unwrap().accept().map(|(stream, _)| read_all(stream)),
    };
    let connect = || (0..6).try_for_each(|byte| TcpStream::connect(address)?.write_all(&[byte]));
    let (received, sent) = t.crowd(6, accept, || soon(connect));
    let mut received: Vec<_> = received.into_iter().map(Result::unwrap).collect();
    received.sort();
    t.see((sent, received));
}

pub fn a_nonblocking_listener_yields_blocking_streams(t: &Trial) {
    let (listener, address) = listen();
    listener.set_nonblocking(true).unwrap();
    t.see((listener.accept(), listener.incoming().next()));
    let mut client = TcpStream::connect(address).unwrap();
    let mut server = listener.incoming().flatten().next().unwrap();
    t.see(t.both(|| soon(|| client.write(b"x")), || server.read(&mut [0])));
}

pub fn options(t: &Trial) {
    let ((stream, _peer), (listener, _)) = (pair(), listen());
    t.see((stream.nodelay(), stream.set_nodelay(true), stream.nodelay()));
    t.see((stream.set_quickack(false), stream.quickack()));
    for ttl in [9, 0, 256] {
        t.see((stream.set_ttl(ttl), stream.ttl(), listener.set_ttl(ttl), listener.ttl()));
    }
    t.see((stream.take_error(), listener.take_error(), SockRef::from(&listener).reuse_address()));
}

compare!(tcp:
    addresses_agree,
    bad_addresses,
    each_address_is_tried_in_turn,
    connect_times_out_on_a_full_backlog,
    one_write_sends_everything,
    a_timed_out_write_reports_what_it_sent,
    vectored_and_empty_buffers,
    an_empty_read_that_times_out_succeeds,
    peek_waits_and_consumes_nothing,
    clones_share_timeouts_and_mode,
    a_timeout_that_races_data_loses_none,
    shutdown_wakes_readers_and_writers,
    half_closed_streams_still_answer,
    a_reset_is_reported_once,
    a_reset_ends_a_blocked_write_early,
    many_threads_read_one_stream,
    many_threads_accept_from_one_listener,
    a_nonblocking_listener_yields_blocking_streams,
    options,
);
