//! The event-driven client of the servers. Each connection has one request in flight, and every
//! byte of every reply is checked.

use anyhow::{Context, Result, ensure};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use socket2::SockRef;
use std::io::{self, ErrorKind::WouldBlock, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    /// The connections last.
    Steady,
    /// Each request has a new connection.
    Churn,
    /// Every tenth connection makes the server compute.
    Uneven,
    /// The connections last, and ask over HTTP for squares.
    Http,
}

/// Connections opened at a time: fewer than the smallest backlog, which is std's 128.
const WAVE: usize = 100;
/// Messages are windows on one pattern, at this many offsets.
const OFFSETS: usize = 251;

struct Messages {
    load: Load,
    size: usize,
    pattern: Vec<u8>,
    /// The light and the heavy request of the uneven load, each with its reply.
    computed: [(Vec<u8>, Vec<u8>); 2],
    /// Requests over HTTP, each with the end of its reply.
    squares: Vec<(String, String)>,
}

impl Messages {
    fn new(load: Load, size: usize) -> Messages {
        let pattern: Vec<_> = (0..size + OFFSETS).map(|i| (i % OFFSETS) as u8).collect();
        let computed = [0, 200].map(|effort| {
            let request = [&[effort], &pattern[1..size]].concat();
            let mut reply = request.clone();
            harness::compute(&mut reply);
            (request, reply)
        });
        let square = |n: usize| {
            (format!("GET /{n} HTTP/1.1\r\nHost: localhost\r\n\r\n"), format!("\r\n\r\n{}.", n * n))
        };
        Messages { load, size, pattern, computed, squares: (0..OFFSETS).map(square).collect() }
    }

    fn is_heavy(&self, connection: usize) -> bool {
        self.load == Load::Uneven && connection.is_multiple_of(10)
    }

    fn request_and_reply(&self, connection: usize, serial: usize) -> (&[u8], &[u8]) {
        if self.load == Load::Uneven {
            let (request, reply) = &self.computed[usize::from(self.is_heavy(connection))];
            return (request, reply);
        }
        if self.load == Load::Http {
            let (request, ending) = &self.squares[(connection + serial) % OFFSETS];
            return (request.as_bytes(), ending.as_bytes());
        }
        let message = &self.pattern[(connection + serial) % OFFSETS..][..self.size];
        (message, message)
    }
}

#[derive(Default)]
struct Connection {
    stream: Option<TcpStream>,
    serial: usize,
    /// When the request in flight began.
    since: Option<Instant>,
    sent: usize,
    received: usize,
}

#[derive(Default)]
pub struct Tally {
    pub latencies: Vec<Duration>,
    pub heavy: u64,
}

pub struct Client {
    server: SocketAddr,
    messages: Messages,
    connections: Vec<Connection>,
    poll: Poll,
    buffer: Vec<u8>,
    deadline: Instant,
}

impl Client {
    /// Returns once each connection has had a reply.
    pub fn connect(
        port: u16,
        load: Load,
        connections: usize,
        size: usize,
        deadline: Instant,
    ) -> Result<Client> {
        let mut client = Client {
            server: (Ipv4Addr::LOCALHOST, port).into(),
            messages: Messages::new(load, size),
            connections: (0..connections).map(|_| Connection::default()).collect(),
            poll: Poll::new()?,
            // One byte more, so that a reply that is too long shows.
            buffer: vec![0; size + 1],
            deadline,
        };
        // tiny_http can leave a connection without a thread if several come at once.
        let wave = if load == Load::Http { 1 } else { WAVE };
        for first in (0..connections).step_by(wave) {
            client.run_on(first..connections.min(first + wave), Duration::ZERO, || ())?;
        }
        Ok(client)
    }

    /// Sends requests for `time`, and then waits for every reply, so that starved ones count too.
    /// `at_full_load` is called just before it stops sending.
    pub fn run(&mut self, time: Duration, at_full_load: impl FnMut()) -> Result<Tally> {
        self.run_on(0..self.connections.len(), time, at_full_load)
    }

    fn run_on(
        &mut self,
        connections: Range<usize>,
        time: Duration,
        at_full_load: impl FnMut(),
    ) -> Result<Tally> {
        let mut at_full_load = Some(at_full_load);
        let (mut tally, mut events) = (Tally::default(), Events::with_capacity(1024));
        let (stop, mut in_flight) = (Instant::now() + time, connections.len());
        for index in connections {
            self.begin(index, Instant::now())?;
        }
        while in_flight > 0 {
            let left = self.deadline.checked_duration_since(Instant::now());
            let left = left.with_context(|| format!("{in_flight} requests got no reply"))?;
            self.poll.poll(&mut events, Some(left))?;
            for event in &events {
                let Token(index) = event.token();
                let Some(since) = self.connections[index].since else { continue };
                self.send(index)?;
                if event.is_readable() && self.receive(index)? {
                    let now = Instant::now();
                    tally.latencies.push(now - since);
                    tally.heavy += u64::from(self.messages.is_heavy(index));
                    if now < stop {
                        self.begin(index, now)?;
                    } else {
                        at_full_load.take().into_iter().for_each(|mut call| call());
                        in_flight -= 1;
                    }
                }
            }
        }
        Ok(tally)
    }

    fn begin(&mut self, index: usize, now: Instant) -> Result<()> {
        let connection = &mut self.connections[index];
        let stream = match connection.stream.take() {
            Some(stream) => stream,
            None => {
                let mut stream = TcpStream::connect(self.server)?;
                stream.set_nodelay(true)?;
                // Closing by a reset leaves no TIME_WAIT socket to slow down later runs.
                SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
                let interest = Interest::READABLE | Interest::WRITABLE;
                self.poll.registry().register(&mut stream, Token(index), interest)?;
                stream
            }
        };
        let (stream, serial) = (Some(stream), connection.serial + 1);
        *connection = Connection { stream, serial, since: Some(now), sent: 0, received: 0 };
        self.send(index)
    }

    fn send(&mut self, index: usize) -> Result<()> {
        let Connection { stream, serial, sent, .. } = &mut self.connections[index];
        let (request, _) = self.messages.request_and_reply(index, *serial);
        while *sent < request.len()
            && let Some(length) = ready(stream.as_mut().unwrap().write(&request[*sent..]))?
        {
            *sent += length;
        }
        Ok(())
    }

    /// Whether the reply is now complete.
    fn receive(&mut self, index: usize) -> Result<bool> {
        let Connection { stream, serial, since, received, .. } = &mut self.connections[index];
        let (_, reply) = self.messages.request_and_reply(index, *serial);
        while *received < reply.len() {
            let Some(length) = ready(stream.as_mut().unwrap().read(&mut self.buffer))? else {
                return Ok(false);
            };
            ensure!(length > 0, "the server closed a connection");
            if self.messages.load == Load::Http {
                // The head varies, and the whole reply is one segment.
                ensure!(self.buffer[..length].ends_with(reply), "wrong reply");
                break;
            }
            ensure!(reply[*received..].starts_with(&self.buffer[..length]), "wrong reply");
            *received += length;
        }
        *since = None;
        if self.messages.load == Load::Churn {
            *stream = None;
        }
        Ok(true)
    }
}

fn ready(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_byte_fails_the_run() {
        let listener = std::net::TcpListener::bind(harness::LOOPBACK).unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            let (mut stream, mut message) = (listener.accept().unwrap().0, [0; 64]);
            stream.read_exact(&mut message).unwrap();
            message[63] ^= 1;
            stream.write_all(&message).unwrap();
        });
        let deadline = Instant::now() + Duration::from_secs(60);
        let error = Client::connect(port, Load::Steady, 1, 64, deadline).err().unwrap();
        assert_eq!(error.to_string(), "wrong reply");
    }
}
