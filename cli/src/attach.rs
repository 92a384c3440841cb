//! Gets a connection with a process, and asks it one question.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType};

use crate::bell::{Bell, Caller};

/// Enough for a dump of millions of threads on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

const CONNECT_TIME: Duration = Duration::from_secs(2);
const CALL_BACK_TIME: Duration = Duration::from_secs(15);
const LONGEST_HEADING: u64 = 1024;

/// What /proc says of a process.
struct Process {
    pid: u32,
    status: String,
}

fn read_lossy(path: String) -> io::Result<String> {
    fs::read(path).map(String::from_utf8_lossy_owned)
}

impl Process {
    fn find(pid: u32) -> Result<Process> {
        let status = read_lossy(format!("/proc/{pid}/status")).map_err(|_| {
            anyhow!("there is no process {pid}; find the program's id with `pgrep -a`")
        })?;
        let process = Process { pid, status };
        if let Some(owner) = process.field("Tgid:").filter(|owner| *owner != pid.to_string()) {
            bail!("{pid} is a thread of process {owner}; give that id instead");
        }
        match process.field("State:").and_then(|state| state.chars().next()) {
            Some('Z') => bail!("process {pid} has exited"),
            Some('T' | 't') => bail!(
                "process {pid} is stopped and cannot answer; continue it with `kill -CONT {pid}`, \
                 or in its debugger"
            ),
            _ => Ok(process),
        }
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
    }

    /// In a container, a process knows itself by another id.
    fn own_id(&self) -> u32 {
        let last = self.field("NSpid:").and_then(|ids| ids.split_whitespace().last()?.parse().ok());
        last.unwrap_or(self.pid)
    }

    /// The sockets that are named after the process. Anyone could have made them.
    fn socket_names(&self) -> Result<Vec<String>> {
        let (pid, prefix) = (self.pid, format!("@vstd-attach-{}-", self.own_id()));
        let table = read_lossy(format!("/proc/{pid}/net/unix"))
            .with_context(|| format!("cannot list the sockets of process {pid}; try sudo"))?;
        let names = table.split_whitespace().filter(|word| word.starts_with(&prefix));
        Ok(names.map(|name| name[1..].to_owned()).collect())
    }

    fn check_network(&self) -> Result<()> {
        let (pid, namespace) = (self.pid, |of: &str| fs::read_link(format!("/proc/{of}/ns/net")));
        if namespace(&pid.to_string()).is_ok_and(|theirs| Some(theirs) != namespace("self").ok()) {
            bail!("process {pid} is in a container; run this under `nsenter --target {pid} --net`");
        }
        Ok(())
    }

    /// A connection whose other end is this very process, as the kernel attests.
    fn connect(&self) -> Result<UnixStream> {
        let (pid, name) = (self.pid, self.field("Name:").unwrap_or_default());
        let mut failure = match Bell::find(pid, self.own_id()) {
            Ok(Some(bell)) => return self.have_call_back(&bell),
            Ok(None) => anyhow!(
                "process {pid} ({name}) does not accept attach. A program on vstd does from its first \
                 spawn on, unless it has VSTD_ATTACH=0. One that sandboxes itself, is setuid or does not \
                 use glibc needs VSTD_ATTACH=1, or vstd::runtime::Builder::attach"
            ),
            Err(error) => anyhow!(
                "cannot look into process {pid}: {error}. Only its own user and root may attach, and \
                 only root once it has changed its user; try sudo"
            ),
        };
        let names = self.socket_names()?;
        if !names.is_empty() {
            self.check_network()?;
        }
        for name in names {
            match connect(&name) {
                Ok((_, 0)) => {
                    failure = anyhow!(
                        "the socket named after process {pid} belongs to a process outside this PID \
                         namespace, so it was not used; run this where the program runs"
                    );
                }
                Ok((stream, peer)) if peer == pid => return Ok(stream),
                Ok((_, peer)) => {
                    failure = anyhow!(
                        "the socket named after process {pid} belongs to process {peer}, so it was \
                         not used; check that {pid} accepts attach"
                    );
                }
                Err(error) => failure = anyhow!("cannot reach process {pid}: {error}; try again"),
            }
        }
        Err(failure)
    }

    fn have_call_back(&self, bell: &Bell) -> Result<UnixStream> {
        const PAUSE: Duration = Duration::from_millis(10);
        self.check_network()?;
        let caller = Caller::new().context("cannot listen for the process's call")?;
        let (pid, start, mut has_rung) = (self.pid, Instant::now(), false);
        while start.elapsed() < CALL_BACK_TIME {
            has_rung = has_rung || bell.ring(&caller);
            let waits = &mut [PollFd::new(&caller.listener, PollFlags::IN)];
            if poll(waits, Some(&Timespec::try_from(PAUSE)?)).is_ok_and(|ready| ready > 0) {
                let (stream, _) = caller.listener.accept()?;
                if peer_of(&stream)? == pid {
                    return Ok(stream);
                }
            } else if bell.is_declined() {
                bail!(
                    "process {pid} has put itself under a seccomp filter, which answering might \
                     break; if the filter allows sockets and threads, start it with VSTD_ATTACH=1"
                );
            } else {
                Process::find(pid)?;
            }
        }
        bail!(
            "process {pid} did not call back; it may be out of descriptors, or in another PID namespace"
        )
    }
}

/// Also returns the id of the process that listens.
fn connect(name: &str) -> io::Result<(UnixStream, u32)> {
    let stream = UnixStream::from(net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?);
    stream.set_write_timeout(Some(CONNECT_TIME))?;
    net::connect(&stream, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    peer_of(&stream).map(|peer| (stream, peer))
}

/// The id of the process at the other end, which is 0 if it has none in our namespace.
fn peer_of(stream: &UnixStream) -> io::Result<u32> {
    // Not rustix's call, which reads the id into a type that cannot be 0.
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (socket, place) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the buffer is of the length given.
    match unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut length)
    } {
        0 => Ok(peer.pid as u32),
        _ => Err(io::Error::last_os_error()),
    }
}

/// `takes` is how long the request itself runs.
pub fn ask(pid: u32, request: &str, takes: Duration) -> Result<String> {
    let mut stream = Process::find(pid)?.connect()?;
    stream.set_read_timeout(Some(takes + PATIENCE))?;
    // A process that refuses does not wait for the request, but its answer is still to be read.
    let _ = stream.write_all(format!("{request}\n").as_bytes());

    let cut_short = || format!("process {pid} did not finish its answer; check that it still runs");
    let (mut reader, mut heading, mut body) =
        (BufReader::new(stream), String::new(), String::new());
    reader.by_ref().take(LONGEST_HEADING).read_line(&mut heading).with_context(cut_short)?;
    let length = match heading.trim_end().split_once(' ') {
        Some(("error", message)) => bail!("process {pid} refused: {message}"),
        Some(("ok", length)) => length.parse().with_context(cut_short)?,
        _ => bail!(cut_short()),
    };
    reader.take(length).read_to_string(&mut body).with_context(cut_short)?;
    if body.len() as u64 == length { Ok(body) } else { bail!(cut_short()) }
}
