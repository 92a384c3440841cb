//! A full fence in two halves, for protocols in which one side runs far more often than the other.
//! [`light`] on one thread and [`heavy`] on another order memory as two `SeqCst` fences would.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence, fence};
use std::time::{Duration, Instant};

use super::atomic::let_others_run;

static IS_QUICK: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(crate) fn light() {
    compiler_fence(SeqCst);
}

/// Acts as a full fence at some point in each running thread. The first call takes milliseconds.
#[cold]
#[inline(never)]
pub(crate) fn heavy() {
    // SAFETY: the call takes no pointers.
    let call = |command: i32| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 };
    let expedited = || call(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    fence(SeqCst);
    let works =
        expedited() || (call(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && expedited());
    IS_QUICK.store(works, Relaxed);
    if !works {
        // A sandbox refuses the call. A store leaves its core within microseconds, and each busy
        // core takes a timer interrupt in this time.
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(20) {
            let_others_run();
        }
    }
    fence(SeqCst);
}

/// Whether the last [`heavy`] has shown that the next will take only microseconds.
pub(crate) fn is_heavy_quick() -> bool {
    IS_QUICK.load(Relaxed)
}
