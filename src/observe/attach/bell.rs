//! Lets the `vstd` command ask to be called back, without a signal or a socket that listens.
//!
//! The bell is a small memory file. The kernel lets only those who may read the process's own data
//! open it, through `/proc/<pid>/fd`. A thread sleeps on one of its words.
//!
//! | `caller` | Meaning | Next |
//! |---|---|---|
//! | zero | Nobody has rung | a number, by a command, which then wakes the thread |
//! | a number | A command listens on `@vstd-caller-<number>` | zero, by the thread, which then connects |
//!
//! The word guards no other memory. The descriptor is never used again, so the program may close it.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{process, ptr};

use socket2::{Domain, SockAddr, Socket, Type};

use super::clients::Seats;
use crate::rt::sched::scheduler::scheduler;
use crate::rt::sched::start_os_thread;
use crate::sys::{limits, lineage, symbol};

/// The file's contents, which the command knows too.
#[repr(C)]
struct Bell {
    magic: [u8; 8],
    /// The process's id, since a forked child has the file too. Zero once it will answer no more.
    owner: AtomicU32,
    caller: AtomicU32,
}

const MAGIC: [u8; 8] = *b"vstdbel1";

/// Nobody has asked for it, so where it cannot be had the program goes on without.
pub(in crate::observe) fn install() {
    // Without carriers, a thread that never ends would keep the process from `unshare` or from its end.
    let may_linger = scheduler().is_some();
    // A write beyond this limit would raise a signal.
    let may_write = limits::soft(libc::RLIMIT_FSIZE).is_none_or(|it| it >= size_of::<Bell>() as _);
    if may_linger && may_write && !lineage::is_caller_filtered() {
        let _ = try_install();
    }
}

fn try_install() -> io::Result<()> {
    let mut file = if may_be_filtered() {
        unlinked_file()?
    } else {
        memory_file(libc::MFD_NOEXEC_SEAL).or_else(|_| memory_file(0))?
    };
    file.write_all(&[&MAGIC[..], &process::id().to_ne_bytes(), &[0; 4]].concat())?;
    let (access, len) = (libc::PROT_READ | libc::PROT_WRITE, size_of::<Bell>());
    // SAFETY: the mapping is new and is never unmapped. Only those who may write the process's memory
    // can shrink the file, and commands write only the atomics.
    let bell = unsafe {
        let start = libc::mmap(ptr::null_mut(), len, access, libc::MAP_SHARED, file.as_raw_fd(), 0);
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        &*start.cast::<Bell>()
    };
    start_os_thread("vstd-attach".into(), || answer(bell))?;
    let _ = file.into_raw_fd();
    Ok(())
}

/// Services often inherit a seccomp filter that punishes `memfd_create` with the end of the process.
fn may_be_filtered() -> bool {
    let status = fs::read_to_string("/proc/thread-self/status");
    !status.is_ok_and(|status| status.contains("\nSeccomp:\t0\n"))
}

fn unlinked_file() -> io::Result<File> {
    let path = format!("/dev/shm/vstd-attach-{:016x}", RandomState::new().hash_one(()));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    fs::remove_file(path).map(|()| file)
}

fn memory_file(flags: libc::c_uint) -> io::Result<File> {
    let flags = flags | libc::MFD_CLOEXEC;
    // SAFETY: the name ends with a zero, and the descriptor is new.
    unsafe {
        match libc::memfd_create(c"vstd-attach".as_ptr(), flags) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

fn answer(bell: &Bell) {
    // Not before it is needed: a thread's first allocation can reserve an arena.
    let mut seats = None;
    loop {
        match bell.caller.swap(0, Relaxed) {
            // SAFETY: the word stays mapped, and there is no timeout.
            0 => unsafe {
                symbol::syscall()(libc::SYS_futex, &bell.caller, libc::FUTEX_WAIT, 0, 0_usize);
            },
            // The filter may punish a socket or a new thread with the end of the process.
            _ if lineage::are_carriers_filtered() => bell.owner.store(0, Relaxed),
            caller => _ = call(caller, seats.get_or_insert_with(Seats::default)),
        }
    }
}

fn call(caller: u32, seats: &Seats) -> io::Result<()> {
    // Only while it connects, which a full backlog would hold up.
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    socket.connect(&SockAddr::unix(format!("\0vstd-caller-{caller:08x}"))?)?;
    socket.set_nonblocking(false)?;
    seats.admit(OwnedFd::from(socket).into());
    Ok(())
}
