use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::time::Duration;
use std::{iter, mem, ptr, thread};

use intercept_tests::{Kind, MOMENT, after_waiting, on_both_kinds, outcome, pattern};
use libc::{EAGAIN, MSG_PEEK, MSG_WAITALL};
use socket2::{Domain, SockAddr, Socket, Type};

const LARGE: usize = 16 << 20;

pub fn tcp_pair() -> (Socket, Socket) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (near.into(), listener.accept().unwrap().0.into())
}

pub fn unix_pair() -> (Socket, Socket) {
    Socket::pair(Domain::UNIX, Type::STREAM, None).unwrap()
}

fn stream_pairs() -> [(Socket, Socket); 2] {
    [tcp_pair(), unix_pair()]
}

pub fn recv(socket: &impl AsRawFd, room: usize, flags: i32) -> Result<Vec<u8>, i32> {
    let mut bytes = vec![0; room];
    let len =
        outcome(unsafe { libc::recv(socket.as_raw_fd(), bytes.as_mut_ptr().cast(), room, flags) })?;
    bytes.truncate(len);
    Ok(bytes)
}

fn errno<T>(result: io::Result<T>) -> Option<i32> {
    result.err()?.raw_os_error()
}

/// Sends each piece a moment after the last, and then closes.
fn trickle(kind: Kind, socket: Socket, pieces: &'static [&[u8]]) {
    kind.spawn(move || {
        for piece in pieces {
            thread::sleep(MOMENT);
            socket.send(piece).unwrap();
        }
    });
}

#[test]
fn a_read_waits_and_leaves_flags_and_errno_alone() {
    on_both_kinds(|kind| {
        for (near, far) in stream_pairs() {
            let clone = near.try_clone().unwrap();
            kind.soon(move || {
                assert!(!clone.nonblocking().unwrap());
                far.send(b"abc").unwrap();
            });
            unsafe { *libc::__errno_location() = libc::EDOM };
            assert_eq!(recv(&near, 9, MSG_PEEK).unwrap(), b"abc");
            assert_eq!(outcome(-1), Err(libc::EDOM));
            let (mut first, mut second) = ([0; 1], [0; 8]);
            let slices = &mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)];
            let mut file = File::from(OwnedFd::from(near));
            assert_eq!(file.read_vectored(slices).unwrap(), 3);
            assert_eq!((&first, &second[..2]), (b"a", &b"bc"[..]));
            assert_eq!(file.read(&mut second).unwrap(), 0);
        }
    });
}

#[test]
fn one_blocking_write_sends_everything() {
    type WayToWrite = fn(Socket, &[u8]) -> io::Result<usize>;
    let writes: [WayToWrite; 3] = [
        |socket, bytes| socket.send(bytes),
        |socket, bytes| File::from(OwnedFd::from(socket)).write(bytes),
        |socket, bytes| {
            socket.send_vectored(&bytes.chunks(100_003).map(IoSlice::new).collect::<Vec<_>>())
        },
    ];
    test_support::isolated(&intercept_tests::ONE_CARRIER, || {
        for (kind, write) in [Kind::Platform, Kind::Virtual]
            .into_iter()
            .flat_map(|kind| writes.map(|write| (kind, write)))
        {
            for (near, far) in stream_pairs() {
                let reader = kind.soon(move || recv(&far, LARGE + 1, MSG_WAITALL));
                let writer = kind.spawn(move || write(near, &pattern(LARGE)));
                assert_eq!(writer.join().unwrap().unwrap(), LARGE);
                assert!(reader.join().unwrap() == Ok(pattern(LARGE)));
            }
        }
    });
}

#[test]
fn timeouts_and_nonblocking_mode_apply() {
    on_both_kinds(|_| {
        for (near, far) in stream_pairs() {
            assert_eq!(recv(&near, 1, libc::MSG_DONTWAIT), Err(EAGAIN));
            near.set_nonblocking(true).unwrap();
            assert_eq!(recv(&near, 1, 0), Err(EAGAIN));
            near.set_nonblocking(false).unwrap();
            near.set_read_timeout(Some(MOMENT)).unwrap();
            assert_eq!(after_waiting(|| recv(&near, 1, 0)), Err(EAGAIN));
            far.send(b"ab").unwrap();
            assert_eq!(after_waiting(|| recv(&near, 3, MSG_WAITALL)).unwrap(), b"ab");

            let bytes = pattern(LARGE);
            near.set_write_timeout(Some(MOMENT)).unwrap();
            assert!((1..LARGE).contains(&after_waiting(|| near.send(&bytes)).unwrap()));
            let mut sends = iter::repeat_with(|| after_waiting(|| near.send(&bytes)));
            assert_eq!(sends.find_map(errno), Some(EAGAIN));
            far.set_nonblocking(true).unwrap();
            assert!((1..LARGE).contains(&far.send(&bytes).unwrap()));
        }
    });
}

#[test]
fn a_read_waits_for_as_much_as_it_was_told_to() {
    on_both_kinds(|kind| {
        for (near, far) in stream_pairs() {
            trickle(kind, far, &[b"a", b"b", b"c", b"d"]);
            assert_eq!(recv(&near, 3, MSG_WAITALL).unwrap(), b"abc");
            assert_eq!(recv(&near, 3, MSG_WAITALL).unwrap(), b"d");
        }
        let (near, far) = tcp_pair();
        trickle(kind, far, &[b"a", b"b", b"c"]);
        assert_eq!(recv(&near, 2, MSG_WAITALL | MSG_PEEK).unwrap(), b"ab");
        assert_eq!(recv(&near, 9, MSG_WAITALL | MSG_PEEK).unwrap(), b"abc");

        for (near, far) in stream_pairs() {
            let mark = ptr::from_ref(&3).cast();
            unsafe {
                libc::setsockopt(near.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, mark, 4)
            };
            trickle(kind, far, &[b"a", b"b", b"c"]);
            assert_eq!(recv(&near, 9, 0).unwrap(), b"abc");
        }
    });
}

#[test]
fn a_reset_is_reported_once_the_bytes_have_been() {
    on_both_kinds(|kind| {
        let (near, far) = tcp_pair();
        far.set_linger(Some(Duration::ZERO)).unwrap();
        // The reset comes only once the write is under way.
        kind.spawn(move || {
            recv(&far, 1, 0).unwrap();
            thread::sleep(MOMENT);
        });
        assert!((1..LARGE).contains(&near.send(&pattern(LARGE)).unwrap()));
        let next = errno(near.send(b"x"));
        assert!(matches!(next, Some(libc::ECONNRESET | libc::EPIPE)), "{next:?}");
    });
}

#[test]
fn a_shutdown_ends_the_waits_of_clones() {
    on_both_kinds(|kind| {
        let datagrams = Socket::pair(Domain::UNIX, Type::DGRAM, None).unwrap();
        for (near, _far) in [tcp_pair(), unix_pair(), datagrams] {
            let clone = near.try_clone().unwrap();
            kind.soon(move || clone.shutdown(Shutdown::Read).unwrap());
            assert_eq!(recv(&near, 1, 0), Ok(vec![]));
        }
        let listener = Socket::from(TcpListener::bind("127.0.0.1:0").unwrap());
        let clone = listener.try_clone().unwrap();
        kind.soon(move || clone.shutdown(Shutdown::Read).unwrap());
        assert_eq!(errno(listener.accept()), Some(libc::EINVAL));
    });
}

#[test]
fn datagrams_come_whole_with_their_sender() {
    on_both_kinds(|kind| {
        let [near, far] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let (to, from) = (near.local_addr().unwrap(), far.local_addr().unwrap());
        kind.soon(move || [&b"abc"[..], b"", b"de", b"f"].map(|it| far.send_to(it, to).unwrap()));
        assert_eq!(near.recv_from(&mut [0; 2]).unwrap(), (2, from));
        assert_eq!(near.recv_from(&mut [0; 2]).unwrap(), (0, from));
        assert_eq!(recv(&near, 9, MSG_WAITALL).unwrap(), b"de");
    });
}

#[test]
fn a_send_waits_for_room_in_an_unconnected_peer() {
    const COUNT: usize = 1500;
    on_both_kinds(|kind| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let far = UnixDatagram::bind(&path).unwrap();
        let reader =
            kind.soon(move || Vec::from_iter((0..COUNT).map(|_| recv(&far, 1, 0).unwrap()[0])));
        let near = UnixDatagram::unbound().unwrap();
        pattern(COUNT)
            .iter()
            .for_each(|&byte| assert_eq!(near.send_to(&[byte], &path).unwrap(), 1));
        assert_eq!(reader.join().unwrap(), pattern(COUNT));
    });
}

#[test]
fn many_datagrams_move_in_one_call() {
    const COUNT: usize = 1000;
    fn call(bytes: &mut [u8], call: impl FnOnce(*mut libc::mmsghdr) -> i32) -> Result<usize, i32> {
        let mut slices: Vec<_> = bytes.chunks_mut(1).map(IoSliceMut::new).collect();
        let mut headers = vec![unsafe { mem::zeroed::<libc::mmsghdr>() }; slices.len()];
        for (header, slice) in headers.iter_mut().zip(&mut slices) {
            (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (ptr::from_mut(slice).cast(), 1);
        }
        outcome(call(headers.as_mut_ptr()))
    }
    on_both_kinds(|kind| {
        let (near, far) = UnixDatagram::pair().unwrap();
        let send = move |all| unsafe { libc::sendmmsg(far.as_raw_fd(), all, COUNT as _, 0) };
        let writer = kind.soon(|| call(&mut pattern(COUNT), send));
        let receive =
            |all| unsafe { libc::recvmmsg(near.as_raw_fd(), all, COUNT as _, 0, ptr::null_mut()) };
        let mut bytes = vec![0; COUNT];
        assert_eq!(call(&mut bytes, receive), Ok(COUNT));
        assert_eq!((bytes, writer.join().unwrap()), (pattern(COUNT), Ok(COUNT)));
    });
}

#[test]
fn a_descriptor_is_sent_once_and_ends_the_read_that_gets_it() {
    #[repr(C)]
    struct Rights(libc::cmsghdr, [i32; 2]);

    fn message(
        bytes: &mut [u8],
        fd: i32,
        call: impl FnOnce(&mut libc::msghdr) -> isize,
    ) -> (usize, Option<i32>) {
        let (cmsg_len, cmsg_level, cmsg_type) = (20, libc::SOL_SOCKET, libc::SCM_RIGHTS);
        let mut rights = Rights(libc::cmsghdr { cmsg_len, cmsg_level, cmsg_type }, [fd, 0]);
        let mut slice = IoSliceMut::new(bytes);
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        (header.msg_iov, header.msg_iovlen) = ((&raw mut slice).cast(), 1);
        (header.msg_control, header.msg_controllen) =
            ((&raw mut rights).cast(), size_of::<Rights>());
        let len = outcome(call(&mut header)).unwrap();
        (len, (header.msg_controllen > 0).then_some(rights.1[0]))
    }
    on_both_kinds(|kind| {
        let (near, far) = unix_pair();
        far.send(b"first").unwrap();
        kind.soon(move || {
            message(&mut pattern(LARGE), 0, |it| unsafe { libc::sendmsg(far.as_raw_fd(), it, 0) })
        });
        let bytes = &mut vec![0; 2 * LARGE];
        let receive = |it: &mut _| unsafe { libc::recvmsg(near.as_raw_fd(), it, MSG_WAITALL) };
        let (first, fd) = message(bytes, -1, receive);
        assert!((6..LARGE).contains(&first));
        drop(unsafe { OwnedFd::from_raw_fd(fd.unwrap()) });
        assert_eq!(message(bytes, -1, receive), (LARGE + 5 - first, None));
    });
}

#[test]
fn many_threads_accept_on_clones_of_one_listener() {
    on_both_kinds(|kind| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let acceptors = [(); 20].map(|()| {
            let clone = listener.try_clone().unwrap();
            kind.spawn(move || clone.accept().unwrap().1)
        });
        thread::sleep(MOMENT);
        let clients =
            [(); 20].map(|()| TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        let mut seen = acceptors.map(|acceptor| acceptor.join().unwrap());
        let mut sent = clients.each_ref().map(|client| client.local_addr().unwrap());
        seen.sort();
        sent.sort();
        assert_eq!(seen, sent);
        let listener = Socket::from(listener);
        listener.set_read_timeout(Some(MOMENT)).unwrap();
        assert_eq!(errno(after_waiting(|| listener.accept())), Some(EAGAIN));
    });
}

/// A listener with no room for another connection, and the connection that fills it.
pub fn full_listener(address: &SockAddr) -> (Socket, Socket) {
    let [listener, first] =
        [(); 2].map(|()| Socket::new(address.domain(), Type::STREAM, None).unwrap());
    listener.bind(address).unwrap();
    listener.listen(0).unwrap();
    first.connect(&listener.local_addr().unwrap()).unwrap();
    let mut entry = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    assert_eq!(unsafe { libc::poll(&mut entry, 1, -1) }, 1);
    (listener, first)
}

pub fn any_port() -> SockAddr {
    std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()
}

#[test]
fn a_connect_waits_for_room_or_its_timeout() {
    on_both_kinds(|kind| {
        let folder = tempfile::tempdir().unwrap();
        let unix = SockAddr::unix(folder.path().join("socket")).unwrap();
        for (address, timeouts) in
            [(any_port(), [libc::EINPROGRESS, libc::EALREADY]), (unix, [EAGAIN; 2])]
        {
            let (listener, _first) = full_listener(&address);
            let address = listener.local_addr().unwrap();
            let client = Socket::new(address.domain(), Type::STREAM, None).unwrap();
            client.set_write_timeout(Some(MOMENT)).unwrap();
            for expected in timeouts {
                assert_eq!(errno(after_waiting(|| client.connect(&address))), Some(expected));
            }
            client.set_write_timeout(None).unwrap();
            let acceptor = kind.soon(move || [(); 2].map(|()| listener.accept().unwrap()));
            client.connect(&address).unwrap();
            assert!(!client.nonblocking().unwrap());
            let _accepted = acceptor.join().unwrap();
            assert!(client.connect(&address).is_err());
        }
    });
}

#[test]
fn a_mode_that_a_clone_sets_during_a_connect_stays() {
    on_both_kinds(|kind| {
        let folder = tempfile::tempdir().unwrap();
        for address in [any_port(), SockAddr::unix(folder.path().join("socket")).unwrap()] {
            let (listener, _first) = full_listener(&address);
            let address = listener.local_addr().unwrap();
            let client = Socket::new(address.domain(), Type::STREAM, None).unwrap();
            let clone = client.try_clone().unwrap();
            let acceptor = kind.soon(move || {
                clone.set_nonblocking(true).unwrap();
                (listener.accept().unwrap(), listener)
            });
            // It fails only if the mode had changed before it began.
            let failure = errno(client.connect(&address));
            assert!(matches!(failure, None | Some(libc::EINPROGRESS | EAGAIN)), "{failure:?}");
            let _open = acceptor.join().unwrap();
            assert!(client.nonblocking().unwrap());
        }
    });
}

#[test]
fn misuse_gets_the_kernels_error() {
    on_both_kinds(|_| unsafe {
        let (near, _far) = UnixStream::pair().unwrap();
        let (fd, null) = (near.as_raw_fd(), ptr::null_mut());
        assert_eq!(recv(&-1, 1, 0), Err(libc::EBADF));
        assert_eq!(recv(&i32::MAX, 1, 0), Err(libc::EBADF));
        assert_eq!(recv(&tempfile::tempfile().unwrap(), 1, 0), Err(libc::ENOTSOCK));
        assert_eq!(outcome(libc::read(fd, null, 0)), Ok(0));
        assert_eq!(outcome(libc::write(fd, null, 1)), Err(libc::EFAULT));
        assert_eq!(outcome(libc::readv(fd, ptr::dangling(), -1)), Err(libc::EINVAL));
        assert_eq!(outcome(libc::recvmsg(fd, null.cast(), 0)), Err(libc::EFAULT));
        assert_eq!(outcome(libc::accept(fd, null.cast(), null.cast())), Err(libc::EINVAL));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert_eq!(
            outcome(libc::accept4(listener.as_raw_fd(), null.cast(), null.cast(), 1)),
            Err(libc::EINVAL)
        );

        let deaf = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        deaf.bind(&any_port()).unwrap();
        let client = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        for _ in 0..2 {
            assert_eq!(
                errno(client.connect(&deaf.local_addr().unwrap())),
                Some(libc::ECONNREFUSED)
            );
        }
    });
}
