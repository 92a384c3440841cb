//! Listens on `@vstd-attach-<pid>-<random>`. An abstract name leaves no file behind, and nobody can
//! take a random one first.

use std::hash::{BuildHasher, RandomState};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::time::Duration;
use std::{io, process, thread};

use super::clients::Seats;
use crate::rt::sched::start_os_thread;

const REST_AFTER_ERROR: Duration = Duration::from_millis(200);

pub(in crate::observe) fn start() -> io::Result<()> {
    let name = format!("vstd-attach-{}-{:016x}", process::id(), RandomState::new().hash_one(()));
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?);
    listener
        .and_then(|listener| start_os_thread("vstd-attach".into(), move || accept(&listener)))
        .map_err(|it| io::Error::new(it.kind(), format!("VSTD_ATTACH=1, but cannot listen: {it}")))
}

fn accept(listener: &UnixListener) {
    let seats = Seats::default();
    for client in listener.incoming() {
        match client {
            Ok(client) => seats.admit(client),
            // The program has closed a descriptor that was not its own. Returning would close the
            // number again, which by then may be another file's.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EBADF | libc::ENOTSOCK)) => {
                loop {
                    thread::park();
                }
            }
            Err(_) => thread::sleep(REST_AFTER_ERROR),
        }
    }
}
