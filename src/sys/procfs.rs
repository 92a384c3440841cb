//! Asks the kernel what one of this process's OS threads is doing, without disturbing it.

use std::fs;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

pub(crate) struct OsThread {
    folder: PathBuf,
    id: u32,
}

/// Why a thread is not on a core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Runnable,
    /// It waits for the lock on the address space, as any carrier that replaced it would.
    AwaitsMappings,
    Asleep,
}

impl OsThread {
    pub(crate) fn with_id(id: u32) -> OsThread {
        OsThread { folder: format!("/proc/self/task/{id}").into(), id }
    }

    /// Works even where `/proc` counts in another pid namespace than `gettid` does.
    pub(crate) fn current() -> OsThread {
        let mut thread = OsThread::with_id(super::os_thread::id());
        if let Ok(folder) = fs::read_link("/proc/thread-self") {
            thread.folder = PathBuf::from("/proc").join(folder);
        }
        thread
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    /// The kernel's number for the clock of its CPU time.
    pub(crate) fn cpu_clock(&self) -> libc::clockid_t {
        super::os_thread::cpu_clock(self.id)
    }

    /// The CPU time that the thread has used. Zero if it has exited.
    pub(crate) fn cpu_time(&self) -> Duration {
        super::os_thread::cpu_time(self.cpu_clock())
    }

    /// How long the thread has waited for a core. `None` as for [`Self::read`].
    pub(crate) fn waiting_time(&self) -> Option<Duration> {
        self.number_in("schedstat", 1).map(Duration::from_nanos)
    }

    pub(crate) fn is_on_a_core(&self) -> bool {
        self.cpu_time() < self.cpu_time()
    }

    /// `None` as for [`Self::read`].
    pub(crate) fn state(&self) -> Option<State> {
        // "tid (name) state …", where the name can hold anything.
        Some(match self.read("stat")?.rsplit_once(") ")?.1.bytes().next()? {
            b'R' => State::Runnable,
            b'D' if self.is_changing_mappings() => State::AwaitsMappings,
            _ => State::Asleep,
        })
    }

    /// A field of its status that is a set of signals.
    pub(crate) fn signals(&self, field: &str) -> Option<u64> {
        let status = self.read("status")?;
        u64::from_str_radix(status.lines().find_map(|it| it.strip_prefix(field))?.trim(), 16).ok()
    }

    /// One of its files. `None` without `/proc`, or without a descriptor to read it with.
    pub(crate) fn read(&self, file: &str) -> Option<String> {
        let mut bytes = [0; 4096];
        let len =
            std::io::Read::read(&mut fs::File::open(self.folder.join(file)).ok()?, &mut bytes);
        Some(String::from_utf8_lossy(&bytes[..len.ok()?]).into_owned())
    }

    fn is_changing_mappings(&self) -> bool {
        use libc::{SYS_brk, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap};
        let calls = [SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_madvise, SYS_brk];
        self.number_in("syscall", 0).is_some_and(|call| calls.contains(&call))
    }

    fn number_in<N: FromStr>(&self, file: &str, word: usize) -> Option<N> {
        self.read(file)?.split(' ').nth(word)?.parse().ok()
    }
}

/// Whether a process that this very OS thread started has not been reaped.
pub(crate) fn calling_thread_has_children() -> bool {
    let mut info = MaybeUninit::zeroed();
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WNOTHREAD | libc::__WALL;
    // SAFETY: `info` is valid for the write, and `WNOWAIT` leaves every child as it is.
    unsafe { libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), options) == 0 }
}
