//! Decides whom to answer, and answers.
//!
//! A client sends one line, and gets `ok <length>` and a body, or `error <message>`. Clients have OS
//! threads of their own, in limited number and for a limited time, and hold no lock while they are
//! waited for.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::observe::dump::{dump, overview};
use crate::observe::profile::{Measure, take_here};
use crate::rt::sched::start_os_thread;

const MOST_CLIENTS: usize = 8;
const LONGEST_REQUEST: u64 = 64;
const REQUEST_TIME: Duration = Duration::from_secs(2);
const REPLY_TIME: Duration = Duration::from_secs(30);

/// The rest after each connection, so that a flood of them takes little of a core.
const REST: Duration = Duration::from_millis(2);

/// Each client's thread holds a clone, so the count is one more than the clients.
#[derive(Default)]
pub(super) struct Seats(Arc<()>);

impl Seats {
    pub(super) fn admit(&self, client: UnixStream) {
        if let Some(message) = objection(&client) {
            refuse(&client, message);
        } else if Arc::strong_count(&self.0) > MOST_CLIENTS {
            refuse(&client, "too many clients are attached; try again in a few seconds");
        } else {
            let seat = self.0.clone();
            let _ = start_os_thread("vstd-client".into(), move || {
                let _ = serve(&client);
                drop(seat);
            });
        }
        thread::sleep(REST);
    }
}

/// Why `client` may not attach, if so.
fn objection(client: &UnixStream) -> Option<&'static str> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (socket, place) = (client.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the buffer is of the length given.
    let is_trusted = unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut length) == 0
            && [0, libc::geteuid()].contains(&peer.uid)
    };
    if may_be_unmapped(peer.uid, |path| fs::read_to_string(path)) {
        return Some(
            "the process's user namespace cannot tell you from a stranger; attach as its own user \
             or its root, under an id that it maps and that is not the overflow id",
        );
    }
    (!is_trusted).then_some("only the process's own user and root may attach; try sudo")
}

/// The kernel reports every user whom this namespace does not map under one id, the overflow id.
/// So that names a user only where all are mapped.
fn may_be_unmapped(uid: u32, read: impl Fn(&str) -> io::Result<String>) -> bool {
    const USUAL_OVERFLOW: u32 = 65534;
    let overflow = read("/proc/sys/kernel/overflowuid").ok().and_then(|it| it.trim().parse().ok());
    if uid != overflow.unwrap_or(USUAL_OVERFLOW) {
        return false;
    }
    match read("/proc/self/uid_map") {
        Ok(map) => {
            let lengths = map.split_whitespace().skip(2).step_by(3).flat_map(str::parse::<u64>);
            lengths.sum::<u64>() < u32::MAX.into()
        }
        // With /proc in place, only a kernel that has no user namespaces lacks the file.
        Err(error) => overflow.is_none() || error.kind() != io::ErrorKind::NotFound,
    }
}

fn refuse(client: &UnixStream, message: &str) {
    let _ = Timed::new(client, REST).write_all(format!("error {message}\n").as_bytes());
}

fn serve(client: &UnixStream) -> io::Result<()> {
    let mut request = Vec::new();
    BufReader::new(Timed::new(client, REQUEST_TIME).take(LONGEST_REQUEST))
        .read_until(b'\n', &mut request)?;
    let body = match request.trim_ascii() {
        b"dump text" => dump().to_string(),
        b"dump full" => format!("{:#}", dump()),
        b"dump json" => dump().to_json() + "\n",
        b"overview" => overview(),
        request if let Some((measure, duration)) = parse_profile(request) => {
            match take_here(measure, duration, &|| !has_left(client)) {
                Ok(profile) => format!("{}\n{profile}", profile.to_json()),
                Err(error) => {
                    refuse(client, &error.to_string());
                    return Ok(());
                }
            }
        }
        _ => {
            refuse(client, "unknown request; use the vstd command of the program's own version");
            return Ok(());
        }
    };
    let mut client = Timed::new(client, REPLY_TIME);
    client.write_all(format!("ok {}\n", body.len()).as_bytes())?;
    client.write_all(body.as_bytes())
}

/// `profile <measure> <milliseconds>`. The answer is a line of JSON, and then the text.
fn parse_profile(request: &[u8]) -> Option<(Measure, Duration)> {
    let (measure, time) =
        str::from_utf8(request).ok()?.strip_prefix("profile ")?.split_once(' ')?;
    let measure = match measure {
        "cpu" => Measure::Cpu,
        "waiting" => Measure::Waiting,
        _ => return None,
    };
    Some((measure, Duration::from_millis(time.parse().ok()?)))
}

fn has_left(client: &UnixStream) -> bool {
    socket2::SockRef::from(client).send_with_flags(&[], libc::MSG_NOSIGNAL).is_err()
}

/// A stream with one deadline for all of its calls, which a trickle of bytes does not extend.
struct Timed<'a> {
    stream: &'a UnixStream,
    deadline: Instant,
}

impl<'a> Timed<'a> {
    fn new(stream: &'a UnixStream, limit: Duration) -> Timed<'a> {
        Timed { stream, deadline: Instant::now() + limit }
    }

    /// Never zero, which would mean no limit, so a call that need not wait is always made.
    fn left(&self) -> Option<Duration> {
        Some(self.deadline.saturating_duration_since(Instant::now()).max(Duration::from_micros(1)))
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(self.left())?;
        self.stream.read(buffer)
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.left())?;
        // The kernel's timeout starts again whenever it finds room, so each call is kept short.
        let bytes = &bytes[..bytes.len().min(32 << 10)];
        socket2::SockRef::from(self.stream).send_with_flags(bytes, libc::MSG_NOSIGNAL)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_overflow_id_names_a_user_only_where_all_are_mapped() {
        let cases = [
            (65534, Some("65534\n"), Some("  0  0 4294967295\n"), false),
            (65534, Some("65534\n"), Some("0 0 1000\n1000 1000 4294966295\n"), false),
            (65534, Some("65534\n"), Some("0 1000 1\n1 100000 65536\n"), true),
            (65534, Some("65534\n"), Some(""), true),
            (65534, Some("65534\n"), None, false),
            (65534, None, None, true),
            (65534, Some("99\n"), Some("0 100000 65536\n"), false),
            (99, Some("99\n"), Some("0 100000 65536\n"), true),
            (1000, None, None, false),
        ];
        for (uid, overflow, map, expected) in cases {
            let read = |path: &str| {
                let text = if path.ends_with("uid_map") { map } else { overflow };
                text.map(String::from).ok_or(io::ErrorKind::NotFound.into())
            };
            assert_eq!(may_be_unmapped(uid, read), expected, "{uid} {overflow:?} {map:?}");
        }
    }
}
