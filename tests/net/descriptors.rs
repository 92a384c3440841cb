use std::io::ErrorKind::WouldBlock;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};

use socket2::SockRef;
use test_support::{eventually, isolated, open_descriptors};
use vstd::net::{TcpListener, TcpStream, UdpSocket};
use vstd::os::linux::net::TcpStreamExt;
use vstd::os::unix::prelude::JoinHandleExt;
use vstd::thread;

use crate::kernel_refusals::ring_completions;
use crate::support::*;

#[test]
fn a_socket_given_to_std_is_blocking_and_has_all_its_bytes() {
    on_both_kinds(|| {
        let (mut near, mut far) = tcp_pair();
        warm_up(&near, &far);
        far.write_all(b"abc").unwrap();
        near.read_exact(&mut [0]).unwrap();
        let mut near = std::net::TcpStream::from(near);
        assert!(!SockRef::from(&near).nonblocking().unwrap());
        let mut rest = [0; 2];
        near.read_exact(&mut rest).unwrap();
        assert_eq!(&rest, b"bc");
        warm_up(&near.into(), &far);
    });
}

#[test]
fn an_adopted_descriptor_keeps_its_settings() {
    on_both_kinds(|| {
        let (near, _far) = tcp_pair();
        near.set_read_timeout(Some(BRIEF)).unwrap();
        // SAFETY: the descriptor has just been given up by its owner.
        let mut near = unsafe { TcpStream::from_raw_fd(near.into_raw_fd()) };
        assert_fails(near.read(&mut [0]), WouldBlock);
    });
}

#[test]
fn a_reused_number_carries_nothing_over() {
    isolated(&[], || {
        on_both_kinds(|| {
            let (mut old, far) = tcp_pair();
            warm_up(&old, &far);
            drop(far);
            assert_eq!(old.read(&mut [0]).unwrap(), 0);
            let (new, far) = tcp_pair();
            let _keeps_it_open = old.try_clone().unwrap();
            let number = old.into_raw_fd();
            // SAFETY: the number is ours, and after the call names a copy of `new`.
            let new = unsafe { TcpStream::from_raw_fd(libc::dup2(new.as_raw_fd(), number)) };
            warm_up(&new, &far);
            warm_up(&new, &far);
        });
    });
}

// Alone, since a child that another test is starting holds every descriptor for a moment.
#[test]
fn a_dropped_sockets_port_binds_again_at_once() {
    isolated(&[], || {
        on_both_kinds(|| {
            for _ in 0..200 {
                let (listener, address) = listen();
                let client = thread::spawn(move || TcpStream::connect(address).unwrap());
                let _ends = (listener.accept().unwrap(), client.join().unwrap());
                drop(listener);
                TcpListener::bind(address).unwrap();

                let socket = UdpSocket::bind(ANY_PORT).unwrap();
                let address = socket.local_addr().unwrap();
                let sender = UdpSocket::bind(ANY_PORT).unwrap();
                let sender = thread::spawn(move || sender.send_to(b"x", address).unwrap());
                socket.recv(&mut [0]).unwrap();
                sender.join().unwrap();
                drop(socket);
                UdpSocket::bind(address).unwrap();
            }
        });
    });
}

/// How many descriptors the process's epoll instances watch.
fn watches() -> usize {
    let infos = std::fs::read_dir("/proc/self/fdinfo").unwrap();
    let infos = infos.filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok());
    infos.map(|info| info.matches("tfd:").count()).sum()
}

#[test]
fn churn_leaves_no_descriptor_and_no_watch_behind() {
    isolated(&[], || {
        let (listener, address) = listen();
        let (lasting, _far) = tcp_pair();
        lasting.set_read_timeout(Some(std::time::Duration::from_micros(1))).unwrap();
        let churn = || {
            let serve = || {
                let mut stream = listener.accept().unwrap().0.try_clone().unwrap();
                stream.read_to_end(&mut Vec::new()).unwrap();
            };
            let visit = || {
                TcpStream::connect(address).unwrap().write_all(b"x").unwrap();
                assert_fails(lasting.try_clone().unwrap().read(&mut [0]), WouldBlock);
            };
            thread::scope(|scope| {
                for _ in 0..100 {
                    scope.spawn(serve);
                    scope.spawn(visit);
                }
            });
        };
        // Rings are made on first use, and the monitor opens a file now and then.
        let descriptors = || open_descriptors().saturating_sub(ring_completions().len());
        churn();
        let (most_descriptors, most_watches) = (descriptors(), watches() + 1);
        (0..10).for_each(|_| churn());
        eventually("the number of descriptors is what it was", || {
            descriptors() <= most_descriptors
        });
        // The one more is the listener, if nobody had had to wait for it yet.
        assert!(watches() <= most_watches);
    });
}

#[test]
fn the_extension_traits_cover_both_libraries_types() {
    on_both_kinds(|| {
        let (near, far) = tcp_pair();
        let far = std::net::TcpStream::from(far);
        for setting in [false, true] {
            near.set_quickack(setting).and(far.set_quickack(setting)).unwrap();
            assert_eq!([near.quickack().unwrap(), far.quickack().unwrap()], [setting; 2]);
        }
    });
}

#[test]
fn a_threads_pthread_id_can_be_signalled_and_joined() {
    isolated(&[], || {
        let (mut near, mut far) = tcp_pair();
        let handle = thread::spawn(move || {
            far.read_exact(&mut [0]).unwrap();
            let_it_block();
            far.write_all(b"!").unwrap();
        });
        // SAFETY: the handle keeps the id valid, and signal 0 only checks it.
        assert_eq!(unsafe { libc::pthread_kill(handle.as_pthread_t(), 0) }, 0);
        near.write_all(b"!").unwrap();
        // SAFETY: the id is ours to join, once.
        assert_eq!(unsafe { libc::pthread_join(handle.into_pthread_t(), std::ptr::null_mut()) }, 0);
        near.set_nonblocking(true).unwrap();
        assert_eq!(near.read(&mut [0]).unwrap(), 1);
    });
}

/// `select(getdtablesize(), …)` reads as many bits as the table has entries.
#[test]
fn starting_the_runtime_keeps_the_descriptor_table_within_an_fd_set() {
    test_support::isolated(&[], || {
        vstd::thread::spawn(|| ()).join().unwrap();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("FDSize:")).unwrap();
        assert!(size.trim().parse::<usize>().unwrap() <= libc::FD_SETSIZE, "{size}");
    });
}
