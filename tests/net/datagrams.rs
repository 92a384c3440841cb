use std::io::ErrorKind::WouldBlock;
use std::os::linux::net::SocketAddrExt;

use vstd::net::{Shutdown, UdpSocket};
use vstd::os::unix::net::UnixDatagram;
use vstd::thread;

use crate::support::*;

#[test]
fn datagrams_that_arrive_together_reach_every_waiter() {
    on_both_kinds(|| {
        let socket = UdpSocket::bind(ANY_PORT).unwrap();
        let address = socket.local_addr().unwrap();
        thread::scope(|scope| {
            for _ in 0..20 {
                scope.spawn(|| assert_eq!(socket.recv_from(&mut [0; 8]).unwrap(), (0, address)));
            }
            let_it_block();
            (0..20).for_each(|_| assert_eq!(socket.send_to(&[], address).unwrap(), 0));
        });
    });
}

#[test]
fn a_shutdown_ends_a_receive_with_zero() {
    on_both_kinds(|| {
        let (near, _far) = UnixDatagram::pair().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let_it_block();
                near.shutdown(Shutdown::Read).unwrap();
            });
            assert_eq!(near.recv(&mut [0]).unwrap(), 0);
        });
        let (len, sender) = near.recv_from(&mut [0]).unwrap();
        assert!(len == 0 && sender.is_unnamed());
        near.set_nonblocking(true).unwrap();
        assert_fails(near.recv(&mut [0]), WouldBlock);
    });
}

#[test]
fn a_send_waits_for_room_in_a_queue_that_others_filled() {
    on_both_kinds(|| {
        for connected in [false, true] {
            let (address, own_address) = (unix_address(), unix_address());
            let receiver = UnixDatagram::bind_addr(&address).unwrap();
            let fill_some = || {
                let filler = UnixDatagram::unbound().unwrap();
                filler.connect_addr(&address).unwrap();
                fill(&filler)
            };
            while fill_some() > 0 {}
            let reader = thread::spawn(move || {
                let_it_block();
                let mut senders =
                    std::iter::repeat_with(|| receiver.recv_from(&mut [0]).unwrap().1);
                senders.find(|sender| !sender.is_unnamed()).unwrap()
            });
            let sender = UnixDatagram::bind_addr(&own_address).unwrap();
            let sent = match connected {
                true => sender.connect_addr(&address).and_then(|()| sender.send(b"x")),
                false => sender.send_to_addr(b"x", &address),
            };
            assert_eq!(sent.unwrap(), 1);
            assert_eq!(reader.join().unwrap().as_abstract_name(), own_address.as_abstract_name());
        }
    });
}
