use std::io::{Read, Write};

use socket2::SockRef;

use super::lib::net::Shutdown;
use super::lib::os::linux::net::SocketAddrExt;
use super::lib::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use super::tcp::read_all;
use super::*;

pub fn streams_meet_at_a_path(t: &Trial) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    let (client, accepted) = t.both(|| soon(|| UnixStream::connect(&path)), || listener.accept());
    let (client, (server, from)) = (client.unwrap(), accepted.unwrap());
    t.see((from, client.local_addr(), server.peer_addr()));
    let named = [client.peer_addr(), server.local_addr(), listener.local_addr()];
    t.see(named.map(|address| address.unwrap().as_pathname() == Some(&path)));
    let text = format!("{client:?} {listener:?} {:?}", listener.incoming());
    t.see_shape(text.replace(path.to_str().unwrap(), "path"));
    listener.set_nonblocking(true).unwrap();
    t.see(((&listener).into_iter().next(), listener.take_error()));
}

pub fn abstract_names(t: &Trial) {
    let unique = tempfile::tempdir().unwrap();
    let name = [unique.path().as_os_str().as_encoded_bytes(), b"\0\xff"].concat();
    let address = SocketAddr::from_abstract_name(&name).unwrap();
    let _listener = UnixListener::bind_addr(&address).unwrap();
    let client = UnixStream::connect_addr(&address).unwrap();
    t.see(client.peer_addr().unwrap().as_abstract_name() == Some(&name));

    let socket = UnixDatagram::bind_addr(&address).unwrap();
    let (sent, received) =
        t.both(|| soon(|| socket.send_to_addr(b"x", &address)), || socket.recv_from(&mut [0]));
    t.see((sent, received.unwrap().1.as_abstract_name() == Some(&name)));
}

pub fn bad_paths(t: &Trial) {
    let folder = tempfile::tempdir().unwrap();
    let sender = UnixDatagram::unbound().unwrap();
    for name in ["missing/socket", "nul\0byte", &"long".repeat(40), "."] {
        let path = folder.path().join(name);
        t.see((UnixStream::connect(&path), UnixListener::bind(&path), UnixDatagram::bind(&path)));
        t.see((sender.connect(&path), sender.send_to(b"x", &path)));
    }
    t.see((sender.send(b"x"), sender.peer_addr()));
    t.see_shape(sender);
}

pub fn connect_waits_for_room_in_the_backlog(t: &Trial) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    SockRef::from(&listener).listen(0).unwrap();
    let accept =
        || listener.incoming().take(4).map(|stream| read_all(stream.unwrap())).collect::<Vec<_>>();
    t.see(t.crowd(4, |_| UnixStream::connect(&path)?.write(b"x"), || soon(accept)));
}

pub fn both_directions_flow_at_once(t: &Trial) {
    let (near, far) = UnixStream::pair().unwrap();
    let bytes = pattern(1 << 20);
    let echo = move || std::io::copy(&mut &far, &mut &far);
    let send = || ((&near).write(&bytes), near.shutdown(Shutdown::Write));
    t.see(t.both(echo, || t.both(send, || read_all(&near) == bytes)));
}

pub fn an_empty_read_does_not_wait(t: &Trial) {
    let (mut near, _far) = UnixStream::pair().unwrap();
    near.set_read_timeout(Some(MOMENT)).unwrap();
    t.see((near.read(&mut []), near.read_vectored(&mut []), near.write(&[])));
}

pub fn datagrams_name_their_sender(t: &Trial) {
    let folder = tempfile::tempdir().unwrap();
    let [from, to] = ["from", "to"].map(|name| folder.path().join(name));
    let receiver = UnixDatagram::bind(&to).unwrap();
    for sender in [UnixDatagram::bind(&from), UnixDatagram::unbound()].map(Result::unwrap) {
        let (sent, received) =
            t.both(|| soon(|| sender.send_to(b"abc", &to)), || receiver.recv_from(&mut [0; 2]));
        let (count, source) = received.unwrap();
        t.see((sent, count, source.is_unnamed(), source.as_pathname() == Some(&from)));
    }
}

pub fn a_datagram_waits_for_room_at_its_receiver(t: &Trial) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let (receiver, sender) = (UnixDatagram::bind(&path).unwrap(), UnixDatagram::unbound().unwrap());
    for connected in [false, true] {
        if connected {
            sender.connect(&path).unwrap();
        }
        let send = || if connected { sender.send(b"x") } else { sender.send_to(b"x", &path) };
        sender.set_write_timeout(Some(MOMENT)).unwrap();
        let queued = std::iter::repeat_with(send).take_while(Result::is_ok).count();
        t.see(send());
        sender.set_write_timeout(None).unwrap();
        let drain = || (0..=queued).try_for_each(|_| receiver.recv(&mut [0]).map(drop));
        t.see(t.both(send, || soon(drain)));
    }
}

pub fn shutdown_wakes_a_datagram_receiver(t: &Trial) {
    let (near, far) = UnixDatagram::pair().unwrap();
    t.see(t.both(|| soon(|| near.shutdown(Shutdown::Read)), || near.recv(&mut [0])));
    t.see((near.recv_from(&mut [0]), far.send(b"x")));
    near.set_nonblocking(true).unwrap();
    t.see(near.recv(&mut [0]));
}

compare!(unix:
    streams_meet_at_a_path,
    abstract_names,
    bad_paths,
    connect_waits_for_room_in_the_backlog,
    both_directions_flow_at_once,
    an_empty_read_does_not_wait,
    datagrams_name_their_sender,
    a_datagram_waits_for_room_at_its_receiver,
    shutdown_wakes_a_datagram_receiver,
);
