//! Every timed call, with no time, a little and too much.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::lib::net::{TcpListener, TcpStream, UdpSocket};
use super::lib::os::unix::net::{UnixDatagram, UnixStream};
use super::lib::sync::{Condvar, Mutex, mpsc};
use super::lib::thread;
use super::*;

pub fn the_types_are_stds(t: &Trial) {
    let _: (Instant, std::time::SystemTime) = (lib::time::Instant::now(), lib::time::UNIX_EPOCH);
    t.see(MOMENT + lib::time::Duration::from_secs(1));
}

pub fn sleeps_never_end_early(t: &Trial) {
    let sleep = |index| {
        let (start, length) = (
            Instant::now(),
            Duration::from_nanos(7_u64.pow(index as u32)) - Duration::from_nanos(1),
        );
        thread::sleep(length);
        start.elapsed() >= length
    };
    t.see(t.crowd(9, sleep, || ()));
}

#[allow(deprecated)]
pub fn the_millisecond_calls_remain(t: &Trial) {
    let millis = MOMENT.as_millis() as u32;
    t.see(lasts(|| thread::sleep_ms(millis)));
    t.see(lasts(|| thread::park_timeout_ms(millis)));
    t.see(lasts(|| {
        Condvar::new().wait_timeout_ms(Mutex::new(()).lock().unwrap(), millis).unwrap().1
    }));
}

pub fn far_parks(t: &Trial) {
    for far in FAR {
        let (me, woken) = (thread::current(), AtomicBool::new(false));
        let wake = || {
            woken.store(true, SeqCst);
            me.unpark();
        };
        let park = || {
            thread::park_timeout(far);
            woken.load(SeqCst)
        };
        t.see(t.both(|| soon(wake), park).1);
        // Joining the waker may have left a token.
        thread::park_timeout(Duration::ZERO);
    }
}

pub fn far_condvar_waits(t: &Trial) {
    for far in FAR {
        let (ready, changed) = (Mutex::new(0), Condvar::new());
        let advance = || {
            *ready.lock().unwrap() += 1;
            changed.notify_one();
        };
        let guard = ready.lock().unwrap();
        t.see(t.both(|| soon(advance), || changed.wait_timeout(guard, far).unwrap().1));
        let wait = || changed.wait_timeout_while(ready.lock().unwrap(), far, |n| *n < 2).unwrap().1;
        t.see(t.both(|| soon(advance), wait));
    }
}

pub fn far_receives(t: &Trial) {
    for far in FAR {
        let (sender, receiver) = mpsc::channel();
        t.see(t.both(
            move || soon(|| sender.send(1)),
            || [(); 2].map(|()| receiver.recv_timeout(far)),
        ));
        for bound in [0, 1] {
            let (sender, receiver) = mpsc::sync_channel(bound);
            t.see(t.both(move || soon(|| sender.send(1)), || receiver.recv_timeout(far)));
        }
    }
}

pub fn far_socket_timeouts(t: &Trial) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for far in FAR {
        macro_rules! set_timeouts {
            ($socket:expr) => {
                t.see(($socket.set_read_timeout(Some(far)), $socket.read_timeout()));
                t.see(($socket.set_write_timeout(Some(far)), $socket.write_timeout()));
            };
        }
        let client = TcpStream::connect_timeout(&listener.local_addr().unwrap(), far).unwrap();
        let server = listener.accept().unwrap().0;
        set_timeouts!(client);
        t.see(t.both(|| soon(|| (&server).write(b"x")), || (&client).read(&mut [0])));

        let (near, remote) = UnixStream::pair().unwrap();
        set_timeouts!(near);
        let drain = move || soon(|| io::copy(&mut (&remote).take(1 << 20), &mut io::sink()));
        t.see(t.both(drain, || (&near).write(&vec![0; 1 << 20])));

        let (near, remote) = UnixDatagram::pair().unwrap();
        set_timeouts!(near);
        t.see(t.both(|| soon(|| remote.send(b"x")), || near.recv(&mut [0])));

        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        set_timeouts!(udp);
        let send = || udp.send_to(b"x", udp.local_addr().unwrap());
        t.see(t.both(|| soon(send), || udp.recv(&mut [0])));
    }
}

pub fn socket_timeouts_round_as_the_kernel_does(t: &Trial) {
    let (stream, _peer) = tcp::pair();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (unix, datagram) = (UnixStream::pair().unwrap().0, UnixDatagram::unbound().unwrap());
    let lengths = [1, 0, 999, 1_000_001, 1_500_000_000].map(Duration::from_nanos);
    for length in lengths.map(Some).into_iter().chain([None]) {
        macro_rules! set_timeouts {
            ($($socket:expr),+) => {$(
                t.see(($socket.set_read_timeout(length), $socket.read_timeout()));
                t.see(($socket.set_write_timeout(length), $socket.write_timeout()));
            )+};
        }
        set_timeouts!(stream, udp, unix, datagram);
    }
}

compare!(time:
    the_types_are_stds,
    sleeps_never_end_early,
    the_millisecond_calls_remain,
    far_parks,
    far_condvar_waits,
    far_receives,
    far_socket_timeouts,
    socket_timeouts_round_as_the_kernel_does,
);
