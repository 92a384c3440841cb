//! Gives each virtual thread the signal mask that an OS thread would have inherited.
//!
//! A carrier takes on the mask of the thread that it mounts, which is nearly always the one it has
//! already.

use std::{mem, ptr};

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

    fn change(self, how: libc::c_int) -> Mask {
        // SAFETY: a `sigset_t` is an array of at least one `u64`, in which any bits are valid.
        unsafe {
            let (mut new, mut old): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
            ptr::from_mut(&mut new).cast::<u64>().write(self.0);
            libc::pthread_sigmask(how, &new, &mut old);
            Mask(ptr::from_ref(&old).cast::<u64>().read())
        }
    }
}

pub(crate) fn with_all_blocked<R>(f: impl FnOnce() -> R) -> R {
    let before = Mask::ALL.apply();
    let result = f();
    before.apply();
    result
}
