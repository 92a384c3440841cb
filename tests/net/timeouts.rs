use std::io::ErrorKind::{ConnectionRefused, InvalidInput, TimedOut, WouldBlock};
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, Type};
use vstd::net::{TcpStream, UdpSocket};
use vstd::thread;

use crate::support::*;

#[test]
fn a_read_times_out_no_sooner_than_asked() {
    on_both_kinds(|| {
        let (mut near, _far) = tcp_pair();
        near.set_read_timeout(Some(3 * BRIEF)).unwrap();
        let start = Instant::now();
        let error = near.read(&mut [0]).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EAGAIN));
        // The kernel counts in ticks, and may be one short.
        assert!(start.elapsed() >= 2 * BRIEF);
    });
}

#[test]
fn a_write_that_times_out_reports_exactly_what_it_sent() {
    on_both_kinds(|| {
        let (mut near, mut far) = tcp_pair();
        near.set_write_timeout(Some(BRIEF)).unwrap();
        let bytes = vec![0; 16 << 20];
        let mut sent = 0;
        let error = loop {
            match near.write(&bytes) {
                Ok(more) => sent += more,
                Err(error) => break error,
            }
        };
        assert_eq!(error.kind(), WouldBlock);
        drop(near);
        assert_eq!(far.read_to_end(&mut Vec::new()).unwrap(), sent);
    });
}

#[test]
fn clones_share_timeouts_and_the_mode() {
    on_both_kinds(|| {
        let (mut near, far) = tcp_pair();
        let clone = near.try_clone().unwrap();
        clone.set_read_timeout(Some(BRIEF)).unwrap();
        assert_fails(near.read(&mut [0]), WouldBlock);
        clone.set_read_timeout(None).unwrap();
        clone.set_nonblocking(true).unwrap();
        assert_fails(near.read(&mut [0]), WouldBlock);
        clone.set_nonblocking(false).unwrap();
        warm_up(&near, &far);
    });
}

#[test]
fn changes_made_through_a_lent_descriptor_take_effect() {
    on_both_kinds(|| {
        let (mut near, far) = tcp_pair();
        warm_up(&near, &far);
        let clone = near.try_clone().unwrap();
        let behind_its_back = SockRef::from(&clone);
        behind_its_back.set_read_timeout(Some(BRIEF)).unwrap();
        assert_fails(near.read(&mut [0]), WouldBlock);
        behind_its_back.set_read_timeout(None).unwrap();
        behind_its_back.set_nonblocking(true).unwrap();
        assert_fails(near.read(&mut [0]), WouldBlock);
        near.set_nonblocking(true).unwrap();
        behind_its_back.set_nonblocking(false).unwrap();
        warm_up(&near, &far);
    });
}

#[test]
fn a_connection_inherits_its_listeners_timeout() {
    on_both_kinds(|| {
        let (listener, address) = listen();
        SockRef::from(&listener).set_read_timeout(Some(BRIEF)).unwrap();
        assert_fails(listener.accept(), WouldBlock);
        let _client = TcpStream::connect(address).unwrap();
        wait_until_readable(&listener);
        assert_fails(listener.accept().unwrap().0.read(&mut [0]), WouldBlock);
    });
}

#[test]
fn far_deadlines_are_no_deadlines() {
    on_both_kinds(|| {
        for far_off in
            [Duration::MAX, Duration::from_secs(i64::MAX as u64), Duration::from_secs(1 << 33)]
        {
            let (listener, address) = listen();
            let mut near = TcpStream::connect_timeout(&address, far_off).unwrap();
            let mut far = listener.accept().unwrap().0;
            near.set_read_timeout(Some(far_off)).unwrap();
            near.set_write_timeout(Some(far_off)).unwrap();
            warm_up(&near, &far);
            let reader = thread::spawn(move || far.read_to_end(&mut Vec::new()).unwrap());
            assert_eq!(near.write(&vec![0; 8 << 20]).unwrap(), 8 << 20);
            drop(near);
            assert_eq!(reader.join().unwrap(), 8 << 20);
        }
    });
}

#[test]
fn a_timeout_that_races_data_loses_none() {
    on_both_kinds(|| {
        let (mut near, mut far) = tcp_pair();
        let pace = Duration::from_micros(200);
        near.set_read_timeout(Some(pace)).unwrap();
        far.set_nodelay(true).unwrap();
        thread::spawn(move || {
            for byte in pattern(500) {
                thread::sleep(pace);
                far.write_all(&[byte]).unwrap();
            }
        });
        let mut received = Vec::new();
        while let Err(error) = near.read_to_end(&mut received) {
            assert_eq!(error.kind(), WouldBlock);
        }
        assert_eq!(received, pattern(500));
    });
}

#[test]
fn a_timeout_that_races_a_connection_loses_none() {
    on_both_kinds(|| {
        let (listener, address) = listen();
        let pace = Duration::from_micros(200);
        SockRef::from(&listener).set_read_timeout(Some(pace)).unwrap();
        let connect = move |_| {
            thread::sleep(pace);
            TcpStream::connect(address).unwrap().local_addr().unwrap()
        };
        let clients = thread::spawn(move || (0..200).map(connect).collect::<Vec<_>>());
        let accepted = std::iter::repeat_with(|| listener.accept())
            .filter(|result| !matches!(result, Err(error) if error.kind() == WouldBlock));
        let mut peers: Vec<_> = accepted.take(200).map(|result| result.unwrap().1).collect();
        let mut clients = clients.join().unwrap();
        peers.sort_unstable();
        clients.sort_unstable();
        assert_eq!(peers, clients);
    });
}

#[test]
fn a_connect_says_why_it_failed() {
    on_both_kinds(|| {
        let (_listener, address, _filler) = full_listener();
        assert_fails(TcpStream::connect_timeout(&address, BRIEF), TimedOut);
        assert_fails(TcpStream::connect_timeout(&address, Duration::ZERO), InvalidInput);
        assert_fails(TcpStream::connect(&[][..]), InvalidInput);

        let deaf = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        deaf.bind(&std::net::SocketAddr::from(ANY_PORT).into()).unwrap();
        let deaf_address = deaf.local_addr().unwrap().as_socket().unwrap();
        assert_fails(TcpStream::connect(deaf_address), ConnectionRefused);
        let (_listener, open) = listen();
        let stream = TcpStream::connect(&[deaf_address, open][..]).unwrap();
        assert_eq!(stream.peer_addr().unwrap(), open);
    });
}

#[test]
fn a_datagram_read_times_out() {
    on_both_kinds(|| {
        let socket = UdpSocket::bind(ANY_PORT).unwrap();
        socket.set_read_timeout(Some(BRIEF)).unwrap();
        assert_fails(socket.recv_from(&mut [0]), WouldBlock);
        assert_fails(socket.peek(&mut [0]), WouldBlock);
    });
}
