//! A thread's CPU time, without that of the others that its OS thread has carried.

use std::collections::BTreeMap;
use std::ffi::c_long;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::call::{Call, error_number};
use super::target::Target;
use crate::context::pthread::Pthread;
use crate::rt::bind::pthread_cancel::in_call;
use crate::rt::inspect::capture;
use crate::rt::sched::meter;
use crate::rt::task::current;
use crate::rt::thread::record::ThreadRef;
use crate::rt::wait::moment::timespec;
use crate::rt::{self, Lock};
use crate::sys::fork;
use crate::sys::os_thread::cpu_clock;

/// The bound threads whose clocks have been given out, with the ids of their OS threads.
static OWNERS: Lock<BTreeMap<libc::clockid_t, (u32, ThreadRef)>> = Lock::new(BTreeMap::new());
static HAS_OWNERS: AtomicBool = AtomicBool::new(false);

/// `clock_gettime`.
#[inline(always)]
pub(super) fn read(call: Call) -> c_long {
    #[cold]
    #[inline(never)]
    fn read_threads(call: Call) -> c_long {
        let Some(time) = (call.words[1] != 0).then(|| in_call(|| time_on(call.int(0)))).flatten()
        else {
            return call.pass();
        };
        // SAFETY: the program has passed room for a time.
        unsafe { call.pointer::<libc::timespec>(1).write(timespec(time)) };
        0
    }
    if call.int(0) < 0 || call.int(0) == libc::CLOCK_THREAD_CPUTIME_ID {
        read_threads(call)
    } else {
        call.pass()
    }
}

/// `None` if the kernel's answer is right.
fn time_on(clock: libc::clockid_t) -> Option<Duration> {
    let is_own = |own: Pthread| {
        [libc::CLOCK_THREAD_CPUTIME_ID, cpu_clock(0), cpu_clock(own.carriers_os_id())]
            .contains(&clock)
    };
    if Pthread::current().is_some_and(is_own) {
        return current::with(meter::own_time);
    }
    // A pinned caller may be a handler that has interrupted the lock's holder.
    let owners = (HAS_OWNERS.load(Relaxed) && fork::has_claimed()).then_some(&OWNERS)?;
    let owners = if rt::is_pinned() { owners.try_lock()? } else { owners.lock() };
    let (os_id, thread) = owners.get(&clock).filter(|(_, thread)| !capture::has_ended(thread))?;
    Some(meter::time_on(thread, *os_id))
}

/// `pthread_getcpuclockid`. Such a clock can be read by any thread, and can drive a timer.
pub(super) fn name_clock(call: Call) -> c_long {
    let Some(target) = Target::of_pthread(&call) else { return call.pass() };
    error_number(target.bind(call.name).ok_or(libc::ESRCH).map(|os_id| {
        let thread = match target {
            Target::Caller(_) => rt::current::thread(),
            Target::Other(thread) => thread,
        };
        let mut owners = OWNERS.lock();
        owners.retain(|_, (_, thread)| !capture::has_ended(thread));
        owners.insert(cpu_clock(os_id), (os_id, thread));
        HAS_OWNERS.store(true, Relaxed);
        // SAFETY: the program has passed room for a clock.
        unsafe { call.pointer::<libc::clockid_t>(1).write(cpu_clock(os_id)) };
    }))
}

/// `getrusage`.
#[inline(always)]
pub(super) fn read_usage(call: Call) -> c_long {
    let is_own =
        call.int(0) == libc::RUSAGE_THREAD && call.words[1] != 0 && Pthread::current().is_some();
    let Some(usage) = is_own.then(|| rt::pinned(|| current::with(meter::own_usage))).flatten()
    else {
        return call.pass();
    };
    // SAFETY: the program has passed room for it.
    unsafe { call.pointer::<libc::rusage>(1).write(usage) };
    0
}
