//! Finds a process's attach socket, and asks it one question.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType};

/// Enough for a dump of millions of threads on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

const CONNECT_TIME: Duration = Duration::from_secs(2);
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

    /// The sockets that are named after the process. Anyone could have made them.
    fn socket_names(&self) -> Result<Vec<String>> {
        let pid = self.pid.to_string();
        // In a container, a process knows itself by another id.
        let own_id = self.field("NSpid:").and_then(|ids| ids.split_whitespace().last());
        let prefix = format!("@vstd-attach-{}-", own_id.unwrap_or(&pid));
        let table = read_lossy(format!("/proc/{pid}/net/unix"))
            .with_context(|| format!("cannot list the sockets of process {pid}; try sudo"))?;
        let names = table.split_whitespace().filter(|word| word.starts_with(&prefix));
        Ok(names.map(|name| name[1..].to_owned()).collect())
    }

    fn shares_our_network(&self) -> bool {
        let namespace = |of: &str| fs::read_link(format!("/proc/{of}/ns/net")).ok();
        namespace(&self.pid.to_string()).is_none_or(|theirs| Some(theirs) == namespace("self"))
    }

    /// Connects to a socket on which this very process listens, as the kernel attests.
    fn connect(&self) -> Result<UnixStream> {
        let (pid, name) = (self.pid, self.field("Name:").unwrap_or_default());
        let names = self.socket_names()?;
        if !names.is_empty() && !self.shares_our_network() {
            bail!("process {pid} is in a container; run this under `nsenter --target {pid} --net`");
        }
        let mut failure = anyhow!(
            "process {pid} ({name}) does not accept attach. Start it with VSTD_ATTACH=1, or call \
             vstd::runtime::Builder::attach; it listens from its first spawn on"
        );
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
                         not used; check that {pid} was started with VSTD_ATTACH=1"
                    );
                }
                Err(error) => failure = anyhow!("cannot reach process {pid}: {error}; try again"),
            }
        }
        Err(failure)
    }
}

/// Also returns the id of the process that listens, which is 0 if it has none in our namespace.
fn connect(name: &str) -> io::Result<(UnixStream, u32)> {
    let stream = UnixStream::from(net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?);
    stream.set_write_timeout(Some(CONNECT_TIME))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    net::connect(&stream, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    // Not rustix's call, which reads the id into a type that cannot be 0.
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (socket, place) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the buffer is of the length given.
    match unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut length)
    } {
        0 => Ok((stream, peer.pid as u32)),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn ask(pid: u32, request: &str) -> Result<String> {
    let mut stream = Process::find(pid)?.connect()?;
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
