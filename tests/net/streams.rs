use std::io::ErrorKind::{ConnectionReset, WouldBlock};
use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::{MsgHdr, SockRef};
use vstd::net::{Shutdown, TcpStream};
use vstd::os::unix::net::UnixStream;
use vstd::thread;

use crate::support::*;

const MORE_THAN_FITS: usize = 16 << 20;

fn assert_one_call_sends_all<S: Read + Send>(
    (near, mut far): (S, S),
    write: impl FnOnce(S, &[u8]) -> usize,
) {
    let sent = pattern(MORE_THAN_FITS);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut received = Vec::new();
            far.read_to_end(&mut received).unwrap();
            assert!(received == sent);
        });
        assert_eq!(write(near, &sent), sent.len());
    });
}

#[test]
fn one_write_sends_its_whole_buffer() {
    fn write(mut stream: impl Write, bytes: &[u8]) -> usize {
        stream.write(bytes).unwrap()
    }
    on_both_kinds(|| {
        assert_one_call_sends_all(tcp_pair(), write);
        assert_one_call_sends_all(UnixStream::pair().unwrap(), write);
    });
}

#[test]
fn one_vectored_write_sends_every_slice() {
    fn write(mut stream: impl Write, bytes: &[u8]) -> usize {
        let slices = bytes.chunks(100_003).flat_map(|chunk| [chunk, &[]]).map(IoSlice::new);
        stream.write_vectored(&slices.collect::<Vec<_>>()).unwrap()
    }
    on_both_kinds(|| {
        assert_one_call_sends_all(tcp_pair(), write);
        assert_one_call_sends_all(UnixStream::pair().unwrap(), write);
    });
}

#[test]
fn vectored_calls_take_no_slices_or_too_many() {
    on_both_kinds(|| {
        let (mut near, mut far) = tcp_pair();
        assert_eq!(far.read_vectored(&mut [IoSliceMut::new(&mut [])]).unwrap(), 0);
        assert_eq!(near.write_vectored(&[]).unwrap(), 0);
        assert_eq!(near.write_vectored(&[IoSlice::new(b"x"); 2000]).unwrap(), 1024);
        let mut bytes = [0; 2000];
        let mut slices: Vec<_> = bytes.chunks_mut(1).map(IoSliceMut::new).collect();
        assert_eq!(far.read_vectored(&mut slices).unwrap(), 1024);
    });
}

#[test]
fn a_reset_during_a_write_is_left_for_the_next_call() {
    on_both_kinds(|| {
        let (mut near, far) = tcp_pair();
        thread::spawn(move || {
            far.peek(&mut [0]).unwrap();
            let_it_block();
        });
        let sent = near.write(&vec![0; 4 * MORE_THAN_FITS]).unwrap();
        assert!((1..4 * MORE_THAN_FITS).contains(&sent));
        assert_fails(near.read(&mut [0]), ConnectionReset);
    });
}

#[test]
fn the_end_is_seen_when_it_arrives_with_the_last_bytes() {
    on_both_kinds(|| {
        let (mut near, mut far) = tcp_pair();
        warm_up(&near, &far);
        far.write_all(b"last").unwrap();
        drop(far);
        let_it_block();
        assert_eq!(near.read(&mut [0; 64]).unwrap(), 4);
        assert_eq!(near.read(&mut [0; 64]).unwrap(), 0);
    });
}

#[test]
fn bytes_behind_urgent_data_are_read() {
    on_both_kinds(|| {
        let (mut near, mut far) = tcp_pair();
        far.set_nodelay(true).unwrap();
        warm_up(&near, &far);
        SockRef::from(&far).send_out_of_band(b"ab!").unwrap();
        far.write_all(b"cde").unwrap();
        let_it_block();
        assert_eq!(near.read(&mut [0; 64]).unwrap(), 2);
        assert_eq!(near.read(&mut [0; 64]).unwrap(), 3);
    });
}

#[test]
fn bytes_behind_a_passed_descriptor_are_read() {
    on_both_kinds(|| {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        near.set_read_timeout(Some(BRIEF)).unwrap();
        assert_fails(near.read(&mut [0]), WouldBlock);
        near.set_read_timeout(None).unwrap();

        let passed = std::fs::File::open("/dev/null").unwrap();
        let len = size_of::<libc::cmsghdr>() + size_of::<i32>();
        let fields = [libc::SOL_SOCKET, libc::SCM_RIGHTS, passed.as_raw_fd()];
        let control = [&len.to_ne_bytes(), fields.map(i32::to_ne_bytes).as_flattened()].concat();
        let slices = [IoSlice::new(b"ab")];
        let message = MsgHdr::new().with_buffers(&slices).with_control(&control);
        SockRef::from(&far).sendmsg(&message, 0).unwrap();
        far.write_all(b"cde").unwrap();
        let_it_block();
        assert_eq!(near.read(&mut [0; 64]).unwrap(), 2);
        assert_eq!(near.read(&mut [0; 64]).unwrap(), 3);
    });
}

#[test]
fn a_short_peek_hides_nothing_from_the_next_read() {
    on_both_kinds(|| {
        let (mut near, mut far) = tcp_pair();
        warm_up(&near, &far);
        far.write_all(b"abc").unwrap();
        let_it_block();
        assert_eq!(near.peek(&mut [0; 64]).unwrap(), 3);
        assert_eq!(near.read(&mut [0; 64]).unwrap(), 3);
    });
}

#[test]
fn a_read_waits_for_the_low_water_mark() {
    type Reader = fn(&TcpStream, &mut [u8]) -> std::io::Result<usize>;
    let readers: [Reader; 3] = [
        |mut stream, buffer| stream.read(buffer),
        |stream, buffer| stream.peek(buffer),
        |mut stream, buffer| {
            let (front, back) = buffer.split_at_mut(1);
            stream.read_vectored(&mut [IoSliceMut::new(front), IoSliceMut::new(back)])
        },
    ];
    on_both_kinds(|| {
        for read in readers {
            let (near, mut far) = tcp_pair();
            let (fd, mark) = (near.as_raw_fd(), 4_i32);
            // SAFETY: the option's value is a live integer of the length given.
            let set = unsafe {
                libc::setsockopt(
                    fd,
                    libc::SOL_SOCKET,
                    libc::SO_RCVLOWAT,
                    (&raw const mark).cast(),
                    4,
                )
            };
            assert_eq!(set, 0);
            far.write_all(b"ab").unwrap();
            thread::spawn(move || {
                let_it_block();
                far.write_all(b"cdef").unwrap();
            });
            let mut buffer = [0; 64];
            let len = read(&near, &mut buffer).unwrap();
            assert_eq!(&buffer[..len], b"abcdef");
        }
    });
}

#[test]
fn a_shutdown_through_a_clone_wakes_readers_and_writers() {
    on_both_kinds(|| {
        let (near, _far) = tcp_pair();
        let clone = near.try_clone().unwrap();
        thread::scope(|scope| {
            for _ in 0..5 {
                scope.spawn(|| assert_eq!((&near).read(&mut [0]).unwrap(), 0));
                scope.spawn(|| (&near).write_all(&vec![0; MORE_THAN_FITS]).unwrap_err());
            }
            let_it_block();
            clone.shutdown(Shutdown::Both).unwrap();
        });
    });
}

#[test]
fn many_readers_of_one_socket_each_get_their_share() {
    on_both_kinds(|| {
        let (near, mut far) = tcp_pair();
        let handles = [near.try_clone().unwrap(), near];
        let mut received: Vec<u8> = thread::scope(|scope| {
            let read_one = |index: usize| {
                let mut stream = &handles[index % 2];
                scope.spawn(move || {
                    let mut byte = [0];
                    stream.read_exact(&mut byte).map(|()| byte[0]).unwrap()
                })
            };
            let readers: Vec<_> = (0..50).map(read_one).collect();
            let_it_block();
            far.write_all(&pattern(50)).unwrap();
            readers.into_iter().map(|reader| reader.join().unwrap()).collect()
        });
        received.sort_unstable();
        assert_eq!(received, pattern(50));
    });
}

#[test]
fn a_lingering_close_delivers_what_was_queued() {
    on_both_kinds(|| {
        let (near, mut far) = tcp_pair();
        let queued = fill(&near);
        SockRef::from(&near).set_linger(Some(Duration::from_secs(600))).unwrap();
        let reader = thread::spawn(move || {
            let_it_block();
            far.read_to_end(&mut Vec::new()).unwrap()
        });
        drop(near);
        assert_eq!(reader.join().unwrap(), queued);
    });
}

/// Passes for TCP, but a ring never says what a read has left. Not every kernel has the protocol.
fn multipath_pair() -> std::io::Result<(TcpStream, TcpStream)> {
    use socket2::{Domain, Protocol, Socket, Type};
    let open = || Socket::new(Domain::IPV4, Type::STREAM, Some(Protocol::MPTCP));
    let (listener, near) = (open()?, open()?);
    listener.bind(&std::net::SocketAddr::from(ANY_PORT).into())?;
    listener.listen(1)?;
    near.connect(&listener.local_addr()?)?;
    let listener = vstd::net::TcpListener::from(std::os::fd::OwnedFd::from(listener));
    Ok((std::os::fd::OwnedFd::from(near).into(), listener.accept()?.0))
}

/// With many connections on one processor the transfers are batched.
#[test]
fn reads_that_fill_their_buffers_strand_neither_bytes_nor_the_end() {
    const PIECE: usize = 16;
    let bursts = || (0..60).map(|round| 1 + round % 3);
    let converse = |(mut near, mut far): (TcpStream, TcpStream)| {
        let server = thread::spawn(move || {
            for pieces in bursts() {
                (0..pieces).for_each(|_| far.read_exact(&mut [0; PIECE]).unwrap());
                far.write_all(b"!").unwrap();
            }
            far.read_exact(&mut [0; PIECE]).unwrap();
            far.read(&mut [0; PIECE]).unwrap()
        });
        for pieces in bursts() {
            near.write_all(&pattern(pieces * PIECE)).unwrap();
            near.read_exact(&mut [0]).unwrap();
        }
        near.write_all(&pattern(PIECE)).unwrap();
        drop(near);
        assert_eq!(server.join().unwrap(), 0);
    };
    isolated_if_virtual(&[("VSTD_PARALLELISM", "1")], || {
        let multipath = (0..30).map_while(|_| multipath_pair().ok());
        let pairs: Vec<_> = (0..30).map(|_| tcp_pair()).chain(multipath).collect();
        thread::scope(|scope| pairs.into_iter().for_each(|it| drop(scope.spawn(|| converse(it)))));
    });
}

/// Sends a request on every connection before it reads any answer. Requests have one to three
/// pieces, and the server answers the first before it reads the rest.
fn flood(pairs: impl Iterator<Item = (TcpStream, TcpStream)>) {
    let pieces = |round: usize, id: usize| 1 + (round + id) % 3;
    thread::scope(|scope| {
        let serve = |(id, (near, mut far)): (usize, (TcpStream, TcpStream))| {
            scope.spawn(move || {
                for round in 0..6 {
                    far.read_exact(&mut [0; 4]).and_then(|()| far.write_all(b"?")).unwrap();
                    (1..pieces(round, id)).for_each(|_| far.read_exact(&mut [0; 4]).unwrap());
                    far.write_all(b"!").unwrap();
                }
                assert_eq!(far.read(&mut [0; 4]).unwrap(), 0);
            });
            near
        };
        let mut clients: Vec<_> = pairs.enumerate().map(serve).collect();
        for round in 0..6 {
            let_it_block();
            for (id, near) in clients.iter_mut().enumerate() {
                near.write_all(&pattern(4 * pieces(round, id))).unwrap();
            }
            for near in &mut clients {
                let mut answers = [0; 2];
                near.read_exact(&mut answers).unwrap();
                assert_eq!(&answers, b"?!");
            }
        }
    });
}

/// While there is a backlog of events, a batched write checks whether its socket is empty.
#[test]
fn a_write_during_a_flood_hides_nothing_from_the_next_read() {
    isolated_if_virtual(&[("VSTD_PARALLELISM", "1")], || {
        on_virtual_thread(|| {
            flood((0..600).map(|_| tcp_pair()).inspect(|it| it.1.set_nodelay(true).unwrap()));
        });
    });
}
