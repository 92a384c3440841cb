//! The client of the latency rows. It is one event loop in a process of its own, so that the
//! runtime under test has no say in when it runs. Every Rust program can be it:
//! `PROGRAM probe WORKLOAD PORT MS`.

use crate::{nanos, percentile};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use std::env;
use std::io::{self, ErrorKind::WouldBlock, Read, Write};
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

/// Connections come at this pace however slow the replies are, so a stall counts for all that it delays.
const INTERVAL: Duration = Duration::from_millis(10);

/// Probes a server for `time`, and returns the line for the runner. It blocks its OS thread.
pub fn run(workload: &str, port: u16, time: Duration) -> String {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["probe", workload, &port.to_string(), &time.as_millis().to_string()]);
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "the probe ended badly ({})", output.status);
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// A clock that two processes share, in nanoseconds.
pub fn now() -> u64 {
    nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap())
}

pub(crate) fn main(args: &[String]) -> Option<()> {
    let [workload, port, ms] = args else { return None };
    let count = (ms.parse::<u128>().ok()? / INTERVAL.as_millis()).max(1) as usize;
    let kind = match &**workload {
        "first-echo" => Kind::FirstEcho,
        "lone-write" => Kind::LoneWrite,
        _ => return None,
    };
    move_to_other_cores();
    ask_for_short_slices();
    let begin = Instant::now();
    let probes = exchange(kind, port.parse().ok()?, count).expect("a probe failed");
    let sum: u64 = probes.iter().map(|probe| probe.echoed(kind)).sum();
    print!("threads=1 repeats={count} sum={sum} ns={}", nanos(begin.elapsed()));
    let print = |prefix: &str, span: fn(&Probe) -> (u64, u64)| {
        let spans = probes.iter().map(span);
        let mut times: Vec<_> =
            spans.map(|(from, to)| Duration::from_nanos(to.saturating_sub(from))).collect();
        let [median, p99] = [50, 99].map(|rank| percentile(&mut times, rank));
        print!(" {prefix}median={median} {prefix}p99={p99}");
    };
    match kind {
        Kind::FirstEcho => print("", |probe| (probe.began, probe.answered)),
        Kind::LoneWrite => {
            print("", |probe| (probe.word(1), probe.answered));
            print("call_", |probe| (probe.word(1), probe.word(9)));
        }
    }
    println!();
    Some(())
}

/// Leaves the server's cores, which it has inherited. The kernel refuses if there are no others.
fn move_to_other_cores() {
    let mut cores = [0_u64; 16];
    // SAFETY: each call stays within the size that it is given, and any bits are a valid set.
    unsafe { libc::sched_getaffinity(0, size_of_val(&cores), cores.as_mut_ptr().cast()) };
    let others = cores.map(|word| !word);
    // SAFETY: as above.
    unsafe { libc::sched_setaffinity(0, size_of_val(&others), others.as_ptr().cast()) };
}

/// Since Linux 6.12 a thread with a shorter slice preempts the others when it wakes. Otherwise the
/// probe's own wait for a core would be much of each time. Older kernels ignore the slice.
fn ask_for_short_slices() {
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: 0,
        // SAFETY: the call takes no pointer.
        sched_nice: unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) },
        sched_priority: 0,
        sched_runtime: 100_000,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads `attributes`, which has the size that it states.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

#[derive(Clone, Copy)]
enum Kind {
    /// The server echoes the probe's number. The time runs from before `connect`.
    FirstEcho,
    /// The server echoes the number's low byte, and then says when that write began and returned.
    LoneWrite,
}

impl Kind {
    /// The bytes of a request and of its reply.
    fn lengths(self) -> (usize, usize) {
        match self {
            Kind::FirstEcho => (8, 8),
            Kind::LoneWrite => (1, 17),
        }
    }
}

struct Probe {
    number: u64,
    /// Until the reply is whole.
    stream: Option<TcpStream>,
    asked: bool,
    reply: Vec<u8>,
    began: u64,
    /// When the first byte of the reply came.
    answered: u64,
}

impl Probe {
    /// Does what the socket allows. Returns whether that completed the reply.
    fn advance(&mut self, kind: Kind) -> io::Result<bool> {
        let Some(stream) = &mut self.stream else { return Ok(false) };
        let (request, reply) = kind.lengths();
        if !self.asked {
            stream.write_all(&self.number.to_le_bytes()[..request])?;
            self.asked = true;
        }
        let (had, mut buffer) = (self.reply.len(), [0; 32]);
        match stream.read(&mut buffer) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(length) => self.reply.extend(&buffer[..length]),
            Err(error) if error.kind() == WouldBlock => return Ok(false),
            Err(error) => return Err(error),
        }
        if had == 0 {
            self.answered = now();
        }
        Ok(self.stream.take_if(|_| self.reply.len() >= reply).is_some())
    }

    fn word(&self, offset: usize) -> u64 {
        crate::stamp_of(&self.reply[offset..])
    }

    /// Its number, with the bytes that went to the server as they came back.
    fn echoed(&self, kind: Kind) -> u64 {
        let (mut number, (sent, _)) = (self.number.to_le_bytes(), kind.lengths());
        number[..sent].copy_from_slice(&self.reply[..sent]);
        u64::from_le_bytes(number)
    }
}

fn exchange(kind: Kind, port: u16, count: usize) -> io::Result<Vec<Probe>> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(count));
    let (mut probes, mut complete, mut due) = (Vec::<Probe>::new(), 0, Instant::now());
    while complete < count {
        if probes.len() < count && due <= Instant::now() {
            let (number, began) = (probes.len() as u64 + 1, now());
            let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port).into())?;
            let interest = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut stream, Token(probes.len()), interest)?;
            let stream = Some(stream);
            probes.push(Probe { number, stream, asked: false, reply: vec![], began, answered: 0 });
            due += INTERVAL;
        }
        let pause = (probes.len() < count).then(|| due.saturating_duration_since(Instant::now()));
        poll.poll(&mut events, pause)?;
        for event in &events {
            complete += usize::from(probes[event.token().0].advance(kind)?);
        }
    }
    Ok(probes)
}
