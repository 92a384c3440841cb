use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net as unix;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use socket2::SockRef;
use test_support::{isolated, within_deadline};
use vstd::net::{TcpListener, TcpStream};
use vstd::thread;

pub const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// A timeout that is meant to pass.
pub const BRIEF: Duration = Duration::from_millis(20);

/// Gives another thread time to block, which a test needs to be sharp, but never to pass.
pub fn let_it_block() {
    thread::sleep(BRIEF);
}

pub fn on_virtual_thread<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(body).join()).unwrap_or_else(|panic| resume_unwind(panic))
}

/// Runs `body` where the kernel does the waiting, which shows that it asks only for what std
/// does, and then where vstd does.
pub fn on_both_kinds(body: impl Fn() + Sync) {
    within_deadline(|| {
        body();
        on_virtual_thread(&body);
    });
}

/// Runs `body` in a process of its own, unless threads here are not virtual.
pub fn isolated_if_virtual(vars: &[(&str, &str)], body: impl FnOnce()) {
    isolated(vars, || {
        if on_virtual_thread(thread::is_virtual) {
            raise_descriptor_limit();
            body();
        }
    });
}

pub fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A listener that leaves further connections unanswered, until it accepts the one returned.
pub fn full_listener() -> (TcpListener, SocketAddr, TcpStream) {
    let (listener, address) = listen();
    SockRef::from(&listener).listen(0).unwrap();
    let filler = TcpStream::connect(address).unwrap();
    wait_until_readable(&listener);
    (listener, address, filler)
}

pub fn wait_until_readable(socket: &impl std::os::fd::AsRawFd) {
    let mut entry = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: one live entry is passed.
    while unsafe { libc::poll(&mut entry, 1, -1) } != 1 {}
}

pub fn tcp_pair() -> (TcpStream, TcpStream) {
    let (listener, address) = listen();
    (TcpStream::connect(address).unwrap(), listener.accept().unwrap().0)
}

/// An abstract address that nothing else uses.
pub fn unix_address() -> unix::SocketAddr {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("vstd-test-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
    unix::SocketAddr::from_abstract_name(name).unwrap()
}

/// Bytes in which a lost, repeated or moved stretch shows.
pub fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

/// Sends until a send would block, and returns how many bytes that took.
pub fn fill(socket: &impl AsFd) -> usize {
    let send = || SockRef::from(socket).send_with_flags(&[0; 4096], libc::MSG_DONTWAIT).ok();
    std::iter::from_fn(send).sum()
}

/// Makes a virtual thread wait for `near` once, after which its edges are being tracked.
pub fn warm_up(mut near: &TcpStream, mut far: &TcpStream) {
    thread::scope(|scope| {
        scope.spawn(move || {
            let_it_block();
            far.write_all(b"!").unwrap();
        });
        assert_eq!(io::Read::read(&mut near, &mut [0; 8]).unwrap(), 1);
    });
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: io::Result<T>, kind: io::ErrorKind) {
    assert_eq!(result.unwrap_err().kind(), kind);
}

fn descriptor_limit() -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call is given a live `rlimit`.
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) }, 0);
    limit
}

pub fn set_descriptor_limit(soft: usize) {
    let limit = libc::rlimit { rlim_cur: soft as _, ..descriptor_limit() };
    // SAFETY: the call is given a live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
}

/// Returns the new limit.
pub fn raise_descriptor_limit() -> usize {
    let hard = descriptor_limit().rlim_max as usize;
    set_descriptor_limit(hard);
    hard
}
