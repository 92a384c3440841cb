//! Finds out whether an OS thread blocks the signal. It would then stay pending, for the program's
//! own `sigwait` or `ppoll` to find.
//!
//! /proc shows the mask, but during those very calls it shows theirs. It names the call only while
//! the thread sleeps, and not once it has been woken and waits for a core.

use std::ffi::c_long;
use std::time::Duration;

use super::signal::SIGNAL;
use crate::sys::procfs::OsThread;
use crate::sys::signal_mask::Mask;
use crate::sys::symbol;

const BIT: u64 = 1 << (SIGNAL - 1);

/// Looks at one OS thread, again and again.
#[derive(Default)]
pub(in crate::observe) struct MaskWatch {
    /// How often it had slept, and its CPU time, at the latest look that settled nothing.
    latest: Option<(u64, Duration)>,
}

impl MaskWatch {
    /// Whether the thread would take the signal at once. `None` if only another look can tell.
    pub(in crate::observe) fn is_open(&mut self, os_id: u32) -> Option<bool> {
        let (thread, latest) = (OsThread::with_id(os_id), self.latest.take());
        let may_hide = Mask::ever_blocked().0 & BIT != 0 || !symbol::are_ours_first();
        let before = may_hide.then(|| (thread.read("syscall"), thread.cpu_time()));
        let status = thread.read("status").unwrap_or_default();
        let field = |name, radix| {
            let text = status.lines().find_map(|line| line.strip_prefix(name))?;
            u64::from_str_radix(text.trim(), radix).ok()
        };
        if field("SigBlk:", 16).is_none_or(|blocked| blocked & BIT != 0) {
            return Some(false);
        }
        let Some((call, cpu_time)) = before else { return Some(true) };
        if let Some(call) = call.filter(|call| !call.starts_with("running")) {
            return (thread.cpu_time() == cpu_time).then(|| !hides_mask(&call));
        }
        // One that has run since the last look, and has not slept, was not just woken.
        let sleeps = field("voluntary_ctxt_switches:", 10)?;
        self.latest = Some((sleeps, thread.cpu_time()));
        latest.filter(|latest| latest.0 == sleeps && latest.1 < cpu_time).map(|_| true)
    }
}

/// Whether this line of /proc is of a call that has put another mask in place of the thread's.
fn hides_mask(call: &str) -> bool {
    let mut words = call.split_whitespace();
    let mask = match words.next().and_then(|number| number.parse::<c_long>().ok()) {
        Some(libc::SYS_rt_sigtimedwait | libc::SYS_rt_sigsuspend) => 0,
        Some(libc::SYS_ppoll) => 3,
        Some(libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2) => 4,
        Some(libc::SYS_pselect6) => 5,
        _ => return false,
    };
    words.nth(mask) != Some("0x0")
}
