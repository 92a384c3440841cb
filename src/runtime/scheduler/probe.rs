//! Asks the kernel what a carrier is doing, without disturbing it.

use std::fs::File;
use std::io::Read;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::FromRawFd;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, mem};

use crate::context::Housekeeping;

pub(super) struct Probe {
    /// The thread's `stat` file. `/proc` may count in another pid namespace than `gettid` does.
    stat: Option<PathBuf>,
    cpu_clock: libc::clockid_t,
    pub(super) housekeeping: Housekeeping,
}

impl Probe {
    pub(super) fn of_calling_thread() -> Probe {
        let mut cpu_clock = 0;
        // SAFETY: the caller is a live pthread, and the clock id is valid for the write.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut cpu_clock) };
        let folder = fs::read_link("/proc/thread-self").ok();
        Probe {
            stat: folder.map(|folder| PathBuf::from("/proc").join(folder).join("stat")),
            cpu_clock,
            housekeeping: Housekeeping::default(),
        }
    }

    /// The CPU time that the thread has used. Zero if it has exited.
    pub(super) fn cpu_time(&self) -> Duration {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for the write.
        unsafe { libc::clock_gettime(self.cpu_clock, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    /// Whether the thread waits for something other than a core. `None` without `/proc`, or
    /// without a descriptor to read it with.
    pub(super) fn is_asleep(&self) -> Option<bool> {
        // "tid (name) state …": user code can rename the thread, but only to 15 bytes.
        let mut start = [0; 48];
        let length = File::open(self.stat.as_ref()?).ok()?.read(&mut start).ok()?;
        let name_end = start[..length].iter().rposition(|&byte| byte == b')')?;
        Some(*start.get(name_end + 2)? != b'R')
    }
}

/// Whether a process that this very OS thread started has not been reaped.
pub(super) fn calling_thread_has_children() -> bool {
    let mut info = MaybeUninit::zeroed();
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WNOTHREAD | libc::__WALL;
    // SAFETY: `info` is valid for the write, and `WNOWAIT` leaves every child as it is.
    unsafe { libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), options) == 0 }
}

/// Standard error, without std's lock.
pub(super) fn raw_stderr() -> ManuallyDrop<File> {
    // SAFETY: the file is never dropped, so it only borrows the descriptor, as std's stderr does.
    mem::ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) })
}
