use std::io::ErrorKind::{InvalidInput, WouldBlock};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Stdio;

use socket2::SockRef;
use test_support::isolated;
use vstd::net::{Shutdown, TcpListener, TcpStream};
use vstd::os::unix::net::{UnixListener, UnixStream};
use vstd::thread;

use crate::support::*;

/// Greets each connection, until the listener is shut down.
fn greet_all(listener: &TcpListener) {
    for stream in listener.incoming() {
        match stream {
            Ok(mut stream) => stream.write_all(b"hi").unwrap(),
            Err(error) => return assert_eq!(error.kind(), InvalidInput),
        }
    }
}

fn assert_greeted(address: std::net::SocketAddr) {
    let mut greeting = String::new();
    TcpStream::connect(address).unwrap().read_to_string(&mut greeting).unwrap();
    assert_eq!(greeting, "hi");
}

#[test]
fn rivals_for_one_listener_serve_every_connection() {
    on_both_kinds(|| {
        let (listener, address) = listen();
        let unrelated = TcpListener::from(OwnedFd::from(listener.try_clone().unwrap()));
        let handles = [listener.try_clone().unwrap(), listener, unrelated];
        thread::scope(|scope| {
            for handle in handles.iter().cycle().take(9) {
                scope.spawn(|| greet_all(handle));
            }
            std::thread::scope(|platform| {
                platform.spawn(|| greet_all(&handles[0]));
                (0..300).for_each(|_| assert_greeted(address));
                SockRef::from(&handles[0]).shutdown(Shutdown::Both).unwrap();
            });
        });
    });
}

#[test]
fn two_processes_share_a_listener() {
    const RIVAL: &str = "NET_TEST_RIVAL";
    if std::env::var_os(RIVAL).is_some() {
        let listener = std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned().unwrap();
        return on_virtual_thread(|| greet_all(&listener.into()));
    }
    let (listener, address) = listen();
    let mut rival = test_support::this_test_again();
    rival.env(RIVAL, "1").stdin(Stdio::from(OwnedFd::from(listener.try_clone().unwrap())));
    test_support::within_deadline(|| {
        let rival = std::thread::spawn(move || test_support::run(&mut rival));
        assert_greeted(address);
        thread::scope(|scope| {
            scope.spawn(|| greet_all(&listener));
            (0..300).for_each(|_| assert_greeted(address));
            SockRef::from(&listener).shutdown(Shutdown::Both).unwrap();
        });
        rival.join().unwrap().assert_success();
    });
}

#[test]
fn a_nonblocking_listener_gives_blocking_connections() {
    on_both_kinds(|| {
        let (listener, address) = listen();
        listener.set_nonblocking(true).unwrap();
        assert_fails(listener.accept(), WouldBlock);
        let far = TcpStream::connect(address).unwrap();
        wait_until_readable(&listener);
        warm_up(&listener.accept().unwrap().0, &far);
        assert_fails(listener.accept(), WouldBlock);
    });
}

#[test]
fn the_backlog_holds_more_than_stds() {
    let most = std::fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap();
    let count = most.trim().parse::<usize>().unwrap().min(300);
    on_both_kinds(|| {
        let (_listener, address) = listen();
        (0..count).for_each(|_| drop(TcpStream::connect(address).unwrap()));
    });
}

#[test]
fn running_out_of_descriptors_loses_no_connection() {
    isolated(&[], || {
        on_both_kinds(|| {
            let (listener, address) = listen();
            let client = TcpStream::connect(address).unwrap();
            set_descriptor_limit(0);
            for _ in 0..3 {
                assert_eq!(listener.accept().unwrap_err().raw_os_error(), Some(libc::EMFILE));
            }
            raise_descriptor_limit();
            assert_eq!(listener.accept().unwrap().1, client.local_addr().unwrap());
        });
    });
}

#[test]
fn a_unix_connect_waits_for_room_in_the_backlog() {
    on_both_kinds(|| {
        let address = unix_address();
        let listener = UnixListener::bind_addr(&address).unwrap();
        SockRef::from(&listener).listen(0).unwrap();
        let _filler = UnixStream::connect_addr(&address).unwrap();
        thread::spawn(move || {
            let_it_block();
            let mut second = listener.incoming().nth(1).unwrap().unwrap();
            let_it_block();
            second.write_all(b"!").unwrap();
        });
        assert_eq!(UnixStream::connect_addr(&address).unwrap().read(&mut [0]).unwrap(), 1);
    });
}
