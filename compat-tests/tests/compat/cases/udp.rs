use super::lib::net::{Ipv4Addr, SocketAddr, UdpSocket};
use super::*;

pub fn bind() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub fn datagrams_keep_their_bounds_and_sender(t: &Trial) {
    let ((sender, from), (receiver, to)) = (bind(), bind());
    for length in [0, 3, 9] {
        let mut buffer = [0; 4];
        let send = || sender.send_to(&pattern(length), to);
        let (sent, peeked) = t.both(|| soon(send), || receiver.peek_from(&mut buffer));
        let results = [peeked, receiver.recv_from(&mut buffer)].map(Result::unwrap);
        t.see((sent, buffer, results.map(|(count, source)| (count, source == from))));
    }
}

pub fn an_empty_buffer_consumes_a_datagram(t: &Trial) {
    let (socket, address) = bind();
    t.see(t.both(|| soon(|| socket.send_to(b"lost", address)), || socket.recv(&mut [])));
    socket.set_nonblocking(true).unwrap();
    t.see((socket.recv(&mut [0]), socket.peek(&mut [0]), socket.recv_from(&mut [0])));
}

pub fn errors(t: &Trial) {
    let ((socket, address), nowhere) = (bind(), &[] as &[SocketAddr]);
    t.see((socket.send(b"x"), socket.peer_addr(), socket.take_error()));
    t.see((socket.send_to(b"x", nowhere), socket.connect(nowhere), UdpSocket::bind(nowhere)));
    t.see((socket.send_to(&vec![0; 70_000], address), UdpSocket::bind(address)));
    socket.try_clone().unwrap().set_read_timeout(Some(MOMENT)).unwrap();
    t.see((socket.recv(&mut [0]), socket.peek_from(&mut [0])));
    t.see_shape(socket);
}

pub fn a_refusal_wakes_a_blocked_receiver(t: &Trial) {
    let ((socket, _), (deaf, address)) = (bind(), bind());
    // Connected to itself, it keeps its port and refuses everyone else.
    deaf.connect(address).unwrap();
    socket.connect(address).unwrap();
    t.see(socket.peer_addr().unwrap() == address);
    t.see(t.both(|| soon(|| socket.send(b"x")), || socket.recv(&mut [0])));
}

pub fn each_receiver_gets_one_datagram(t: &Trial) {
    let (socket, address) = bind();
    let send =
        || (1..=5).try_for_each(|length| socket.send_to(&pattern(length), address).map(drop));
    let (mut lengths, sent) = t.crowd(5, |_| socket.recv(&mut [0; 8]).unwrap(), || soon(send));
    lengths.sort_unstable();
    t.see((sent, lengths));
}

pub fn options(t: &Trial) {
    let (socket, _) = bind();
    t.see((socket.broadcast(), socket.set_broadcast(true), socket.broadcast()));
    t.see((socket.set_ttl(3), socket.ttl()));
    t.see((socket.set_multicast_ttl_v4(4), socket.multicast_ttl_v4()));
    t.see((socket.set_multicast_loop_v4(false), socket.multicast_loop_v4()));
    t.see((socket.set_multicast_loop_v6(false), socket.multicast_loop_v6()));
    t.see(socket.join_multicast_v4(&Ipv4Addr::LOCALHOST, &Ipv4Addr::LOCALHOST));
}

compare!(udp:
    datagrams_keep_their_bounds_and_sender,
    an_empty_buffer_consumes_a_datagram,
    errors,
    a_refusal_wakes_a_blocked_receiver,
    each_receiver_gets_one_datagram,
    options,
);
