//! Loopback traffic, with timeouts that race it.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::time::Duration;

use socket2::SockRef;
use vstd::net::{TcpListener, TcpStream, UdpSocket};
use vstd::os::unix::net::{UnixDatagram, UnixStream};
use vstd::thread;

use crate::dice::Dice;

fn any_timeout(dice: &Dice) -> Option<Duration> {
    dice.one_in(2).then(|| dice.moment())
}

/// Repeats `call` for as long as it times out.
fn persist<T>(dice: &Dice, mut call: impl FnMut() -> io::Result<T>) -> T {
    loop {
        dice.dawdle();
        match call() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            result => return result.unwrap(),
        }
    }
}

pub fn payload(dice: &Dice) -> Vec<u8> {
    dice.bytes(1 + dice.below(1 << dice.below(20)))
}

pub fn send(dice: &Dice, mut stream: impl Write, mut bytes: &[u8]) {
    let most = 1 + bytes.len() / (1 + dice.below(8));
    while !bytes.is_empty() {
        let piece = &bytes[..most.min(bytes.len())];
        let (front, back) = piece.split_at(dice.below(piece.len()));
        let sent = persist(dice, || match dice.one_in(2) {
            true => stream.write(piece),
            false => stream.write_vectored(&[front, back].map(IoSlice::new)),
        });
        bytes = &bytes[sent..];
    }
}

/// Reads until `length` bytes have come or the stream ends.
fn receive(dice: &Dice, mut stream: impl Read, length: usize) -> Vec<u8> {
    let (mut bytes, mut buffer) = (Vec::new(), vec![0; 1 + length / (1 + dice.below(8))]);
    while bytes.len() < length {
        match persist(dice, || stream.read(&mut buffer)) {
            0 => break,
            count => bytes.extend(&buffer[..count]),
        }
    }
    bytes
}

fn configure(dice: &Dice, stream: &TcpStream) {
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(any_timeout(dice)).unwrap();
    stream.set_write_timeout(any_timeout(dice)).unwrap();
}

pub fn tcp_echo(dice: &Dice) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, clients, bytes) =
        (listener.local_addr().unwrap(), 1 + dice.below(5), payload(dice));
    if dice.one_in(3) {
        SockRef::from(&listener).set_read_timeout(Some(dice.moment())).unwrap();
    }
    dice.crowd(2 * clients, |dice, index| {
        if index % 2 == 0 {
            let (stream, _) = persist(dice, || listener.accept());
            configure(dice, &stream);
            send(dice, &stream, &receive(dice, &stream, bytes.len()));
            stream.set_read_timeout(None).unwrap();
            assert_eq!((&stream).read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
        } else {
            let stream = TcpStream::connect(address).unwrap();
            configure(dice, &stream);
            send(dice, stream.try_clone().unwrap(), &bytes);
            assert!(receive(dice, &stream, bytes.len()) == bytes, "the echo differs");
            // A reset leaves no port in TIME_WAIT, of which a long run would use every one.
            SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
        }
    });
}

/// Both directions at once, on buffers small enough that writers wait.
pub fn unix_stream(dice: &Dice) {
    let (ends, payloads) =
        (<[_; 2]>::from(UnixStream::pair().unwrap()), [payload(dice), payload(dice)]);
    for end in &ends {
        end.set_read_timeout(any_timeout(dice))
            .and(end.set_write_timeout(any_timeout(dice)))
            .unwrap();
    }
    dice.crowd(4, |dice, index| {
        let (side, end) = (index % 2, &ends[index % 2]);
        if index < 2 {
            send(dice, end, &payloads[side]);
            end.shutdown(vstd::net::Shutdown::Write).unwrap();
        } else {
            let expected = &payloads[1 - side];
            assert!(receive(dice, end, expected.len() + 1) == *expected, "the bytes differ");
        }
    });
}

/// Several threads take Unix datagrams from one socket, and pass each through UDP.
pub fn datagrams(dice: &Dice) {
    const EACH: usize = 10;
    let ((sender, receiver), takers) = (UnixDatagram::pair().unwrap(), 1 + dice.below(6));
    receiver.set_read_timeout(any_timeout(dice)).unwrap();
    let take = |dice: &Dice, _| {
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        udp.connect(udp.local_addr().unwrap())
            .and(udp.set_read_timeout(any_timeout(dice)))
            .unwrap();
        [(); EACH].map(|()| {
            let (mut taken, mut returned) = ([0], [0]);
            persist(dice, || receiver.recv(&mut taken));
            thread::scope(|scope| {
                dice.spawn_in(scope, |dice| persist(dice, || udp.send(&taken)));
                persist(dice, || udp.recv(&mut returned));
            });
            usize::from(returned[0])
        })
    };
    let mut taken = thread::scope(|scope| {
        let numbers = 0..(takers * EACH) as u8;
        dice.spawn_in(scope, |dice| {
            numbers.for_each(|number| _ = persist(dice, || sender.send(&[number])))
        });
        dice.crowd(takers, take).concat()
    });
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..takers * EACH));
}
