//! Gives each virtual thread the signal mask that an OS thread would have inherited.
//!
//! A carrier takes on the mask of the thread that it mounts, which is nearly always the one it has
//! already.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::symbol::syscall;

static EVER_BLOCKED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// What an OS thread's mask was when it was last read, unless it has been seen to change.
    static LATEST: Cell<Option<Mask>> = const { Cell::new(None) };
}

/// One bit for each of Linux's 64 signals, as in the first word of a `sigset_t`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Mask(pub(crate) u64);

impl Mask {
    /// No thread inherits this one, since the kernel lets none block `SIGKILL`.
    pub(crate) const ALL: Mask = Mask(u64::MAX);

    pub(crate) fn of_calling_thread() -> Mask {
        Mask(0).change(libc::SIG_BLOCK)
    }

    /// Returns the mask from before. glibc keeps its own signals deliverable.
    #[cold]
    #[inline(never)]
    pub(crate) fn apply(self) -> Mask {
        self.change(libc::SIG_SETMASK)
    }

    /// The blocked signals that wait for the calling thread, or for any of its process.
    pub(crate) fn pending() -> Mask {
        let mut pending = Mask(0);
        // SAFETY: the kernel writes that many bytes.
        unsafe { syscall()(libc::SYS_rt_sigpending, &raw mut pending.0, size_of::<u64>()) };
        pending
    }

    /// Reads the mask of a caller that is an OS thread, and remembers it.
    pub(crate) fn read_own() -> Mask {
        let mask = Mask::of_calling_thread();
        LATEST.set(Some(mask));
        mask
    }

    /// Like [`Self::read_own`], but it misses a change that libc's names did not see.
    #[inline]
    pub(crate) fn recall_own() -> Mask {
        LATEST.get().unwrap_or_else(Mask::read_own)
    }

    #[inline]
    pub(crate) fn forget_own() {
        LATEST.set(None);
    }

    /// The signals that the program has blocked through libc's names, on any thread.
    pub(crate) fn ever_blocked() -> Mask {
        Mask(EVER_BLOCKED.load(Relaxed))
    }

    pub(crate) fn note_blocked(self) {
        if self.blocks_more_than(Mask::ever_blocked()) {
            EVER_BLOCKED.fetch_or(self.0, Relaxed);
        }
    }

    /// Whether it blocks a signal that `other` lets through.
    #[inline]
    pub(crate) fn blocks_more_than(self, other: Mask) -> bool {
        self.0 & !other.0 != 0
    }

    /// Not through libc's name, under which a change counts as the mounted thread's.
    fn change(self, how: libc::c_int) -> Mask {
        const GLIBCS_OWN: u64 = 1 << 31 | 1 << 32;
        let (new, mut old, len) = (self.0 & !GLIBCS_OWN, 0, size_of::<u64>());
        // SAFETY: the kernel reads and writes that many bytes.
        unsafe { syscall()(libc::SYS_rt_sigprocmask, how, &raw const new, &raw mut old, len) };
        Mask(old)
    }
}

pub(crate) fn with_all_blocked<R>(f: impl FnOnce() -> R) -> R {
    let before = Mask::ALL.apply();
    let result = f();
    before.apply();
    result
}
