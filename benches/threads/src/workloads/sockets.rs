//! Pairs of sockets within one process. `threads` counts the pairs, and `size` a message's bytes.

use super::basic::{echo, start, total};
use crate::rt::net::{TcpListener, TcpStream, UdpSocket};
use crate::rt::os::unix::net::UnixStream;
use crate::rt::thread;
use harness::{Job, LOOPBACK, NEVER, stamp, stamp_of};
use std::io::{Read, Write};

pub fn timed_read(job: Job, repeats: u64) -> u64 {
    total(start(job, move || {
        let (near, far) = tcp_pair();
        near.set_read_timeout(Some(NEVER)).unwrap();
        far.set_read_timeout(Some(NEVER)).unwrap();
        round_trips(job, repeats, (near, far))
    }))
}

pub fn unix(job: Job, repeats: u64) -> u64 {
    total(start(job, move || round_trips(job, repeats, UnixStream::pair().unwrap())))
}

pub fn udp(job: Job, repeats: u64) -> u64 {
    total(start(job, move || {
        let [near, far] = [(); 2].map(|()| UdpSocket::bind(LOOPBACK).unwrap());
        near.connect(far.local_addr().unwrap()).unwrap();
        let partner = thread::spawn(move || {
            let mut buffer = vec![0; job.size];
            for _ in 0..repeats {
                let (length, sender) = far.recv_from(&mut buffer).unwrap();
                far.send_to(&buffer[..length], sender).unwrap();
            }
        });
        let sum = exchange(job, repeats, |request, reply| {
            near.send(request).unwrap();
            assert_eq!(near.recv(reply).unwrap(), job.size);
        });
        partner.join().unwrap();
        sum
    }))
}

pub fn bulk(job: Job, repeats: u64) -> u64 {
    let (mut near, mut far) = tcp_pair();
    let writer = thread::spawn(move || {
        let mut block = vec![0; job.size];
        for number in 1..=repeats {
            stamp(&mut block, number);
            far.write_all(&block).unwrap();
        }
    });
    let sum = exchange(job, repeats, |_, block| near.read_exact(block).unwrap());
    writer.join().unwrap();
    sum
}

fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let far = listener.accept().unwrap().0;
    near.set_nodelay(true).unwrap();
    far.set_nodelay(true).unwrap();
    (near, far)
}

fn round_trips<S>(job: Job, repeats: u64, (mut near, far): (S, S)) -> u64
where
    S: Read + Write + Send + 'static,
{
    let partner = thread::spawn(move || echo(far, job.size, |_| ()));
    let sum = exchange(job, repeats, move |request, reply| {
        near.write_all(request).unwrap();
        near.read_exact(reply).unwrap();
    });
    partner.join().unwrap().unwrap();
    sum
}

/// Stamps each request with its number, and adds up the stamps of the replies.
fn exchange(job: Job, repeats: u64, mut transfer: impl FnMut(&[u8], &mut [u8])) -> u64 {
    let (mut request, mut reply) = (vec![0; job.size], vec![0; job.size]);
    let mut sum = 0;
    for number in 1..=repeats {
        stamp(&mut request, number);
        transfer(&request, &mut reply);
        sum += stamp_of(&reply);
    }
    sum
}
