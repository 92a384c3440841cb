//! Asks the kernel what a carrier is doing, without disturbing it.

use std::fs::{self, File};
use std::io::Read;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::context::Housekeeping;

pub(super) struct Probe {
    /// The thread's folder in `/proc`, which may count in another pid namespace than `gettid` does.
    folder: Option<PathBuf>,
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
            folder: folder.map(|folder| PathBuf::from("/proc").join(folder)),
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

    /// How long the thread has waited for a core. `None` as for [`Self::state`].
    pub(super) fn waiting_time(&self) -> Option<Duration> {
        self.number_in("schedstat", 1).map(Duration::from_nanos)
    }

    pub(super) fn is_on_a_core(&self) -> bool {
        self.cpu_time() < self.cpu_time()
    }

    /// `None` without `/proc`, or without a descriptor to read it with.
    pub(super) fn state(&self) -> Option<State> {
        // "tid (name) state …": user code can rename the thread, but only to 15 bytes.
        let stat = self.start_of("stat")?;
        let name_end = stat.iter().rposition(|&byte| byte == b')')?;
        Some(match stat.get(name_end + 2)? {
            b'R' => State::Runnable,
            b'D' if self.is_changing_mappings() => State::AwaitsMappings,
            _ => State::Asleep,
        })
    }

    fn is_changing_mappings(&self) -> bool {
        use libc::{SYS_brk, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap};
        let calls = [SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_madvise, SYS_brk];
        self.number_in("syscall", 0).is_some_and(|call| calls.contains(&call))
    }

    fn number_in<N: FromStr>(&self, file: &str, word: usize) -> Option<N> {
        str::from_utf8(&self.start_of(file)?).ok()?.split(' ').nth(word)?.parse().ok()
    }

    fn start_of(&self, file: &str) -> Option<[u8; 48]> {
        let mut start = [0; _];
        let length = File::open(self.folder.as_ref()?.join(file)).ok()?.read(&mut start).ok()?;
        (length > 0).then_some(start)
    }
}

/// Why a thread is not on a core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Runnable,
    /// It waits for the lock on the address space, as any carrier that replaced it would.
    AwaitsMappings,
    Asleep,
}

/// Whether a process that this very OS thread started has not been reaped.
pub(super) fn calling_thread_has_children() -> bool {
    let mut info = MaybeUninit::zeroed();
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WNOTHREAD | libc::__WALL;
    // SAFETY: `info` is valid for the write, and `WNOWAIT` leaves every child as it is.
    unsafe { libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), options) == 0 }
}
