//! Borrows a signal, and has timers raise it where it interrupts no system call.
//!
//! A signal sent to a thread that was seen computing could arrive just after it has begun a timed
//! `read`, which would then fail with `EINTR`. So none is sent. A timer is set on the thread's own
//! CPU clock instead. Linux raises such a timer's signal as the thread returns to user mode
//! (`POSIX_CPU_TIMERS_TASK_WORK`), when whatever call it was in has its result.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, mem, ptr};

use crate::rt::Lock;
use crate::rt::wait::moment::timespec;
use crate::sys::per_process::PerProcess;
use crate::sys::{os_thread, symbol};

/// Ignored by default, so one that comes after the handler has gone does nothing.
pub(in crate::observe) const SIGNAL: c_int = libc::SIGURG;

pub(super) type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// How many loans there are, and the action from before the first.
static LOANS: PerProcess<Lock<(usize, Option<libc::sigaction>)>> = PerProcess::new();

/// Older kernels raise the signal from the timer interrupt, which can come inside a system call.
static KERNEL_DEFERS_TIMERS: LazyLock<bool> = LazyLock::new(|| {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let numbers =
        release.split(|it: char| !it.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
    numbers.ge(if cfg!(target_arch = "x86_64") { [5, 10] } else { [5, 17] })
});

/// Not through `sigaction`, under which vstd would end waits for the handler as for the program's.
fn exchange_action(new: Option<&libc::sigaction>) -> libc::sigaction {
    unsafe extern "C" {
        fn __sigaction(_: c_int, new: Option<&libc::sigaction>, old: &mut libc::sigaction)
        -> c_int;
    }
    // SAFETY: the structure is plain data, and a new action is ours or was the program's.
    unsafe {
        let mut old = mem::zeroed();
        __sigaction(SIGNAL, new, &mut old);
        old
    }
}

/// Whether the signal can be borrowed safely, and the program has no use of its own for it.
pub(super) fn is_free(handler: Handler) -> bool {
    *KERNEL_DEFERS_TIMERS
        && [libc::SIG_DFL, handler as usize].contains(&exchange_action(None).sa_sigaction)
}

/// For a forked child. Async-signal-safe.
pub(super) fn end_loans(handler: Handler) {
    let mut action = exchange_action(None);
    if action.sa_sigaction == handler as usize {
        (action.sa_sigaction, action.sa_flags) = (libc::SIG_DFL, 0);
        exchange_action(Some(&action));
    }
}

/// Keeps a handler installed. All loans are for the same one.
pub(super) struct Loan(Handler);

impl Loan {
    /// `None` if the program has set a handler since [`is_free`].
    pub(super) fn take(handler: Handler) -> Option<Loan> {
        let mut loans = LOANS.get().lock();
        if loans.0 == 0 {
            let mut action = exchange_action(None);
            if action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = handler as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
                loans.1 = Some(exchange_action(Some(&action)));
            }
        }
        loans.0 += 1;
        let displaces = loans.1.is_some_and(|former| former.sa_sigaction != libc::SIG_DFL);
        drop(loans);
        Some(Loan(handler)).filter(|loan| !displaces && loan.stands())
    }

    /// False once the program has set a handler of its own.
    pub(super) fn stands(&self) -> bool {
        exchange_action(None).sa_sigaction == self.0 as usize
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (count, former) = &mut *LOANS.get().lock();
        *count -= 1;
        if let Some(former) = former.take_if(|_| *count == 0).filter(|_| self.stands()) {
            let displaced = exchange_action(Some(&former));
            if displaced.sa_sigaction != self.0 as usize {
                exchange_action(Some(&displaced));
            }
        }
    }
}

/// Raises the signal on one OS thread, at a tick that finds it running.
pub(in crate::observe) struct Timer(c_int);

/// What a handler learns from a timer's signal.
pub(super) struct Expiry {
    pub tag: usize,
    /// How many times the timer has expired since its last signal.
    pub count: u32,
}

impl Timer {
    /// Expires after `first` of the thread's CPU time, and then after each `period` that is not zero.
    pub(super) fn set(os_id: u32, tag: usize, first: Duration, period: Duration) -> Option<Timer> {
        let (mut timer, call): (c_int, _) = (0, symbol::syscall());
        let first = first.max(Duration::from_nanos(1));
        let time = libc::itimerspec { it_value: timespec(first), it_interval: timespec(period) };
        // SAFETY: the structures are plain data, and outlive the calls. These are the system calls
        // themselves, since older C libraries keep their wrappers in a library of their own.
        unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = SIGNAL;
            event.sigev_notify_thread_id = os_id as c_int;
            event.sigev_value.sival_ptr = ptr::without_provenance_mut(tag);
            let clock = os_thread::cpu_clock(os_id);
            if call(libc::SYS_timer_create, clock, &raw const event, &raw mut timer) != 0 {
                return None;
            }
            call(libc::SYS_timer_settime, timer, 0, &raw const time, ptr::null::<c_void>());
        }
        Some(Timer(timer))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { symbol::syscall()(libc::SYS_timer_delete, self.0) };
    }
}

impl Expiry {
    pub(super) fn of(info: &libc::siginfo_t) -> Option<Expiry> {
        // SAFETY: a timer's signal has a value, and its overruns where others have a user's id.
        (info.si_code == libc::SI_TIMER).then(|| unsafe {
            Expiry { tag: info.si_value().sival_ptr.addr(), count: info.si_uid().saturating_add(1) }
        })
    }
}
