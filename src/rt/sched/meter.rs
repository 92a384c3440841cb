//! A virtual thread's own CPU time.
//!
//! Reading a carrier's clock is a system call. So only a thread that has asked is *metered*, at the
//! start and the end of each turn. Until then it is credited with the turns that the monitor saw to
//! last, from that sighting on.
//!
//! | The low bit of `cpu_time` | The rest, in nanoseconds | Changed by |
//! |---|---|---|
//! | clear | The thread's time | the start of a metered turn; whoever binds the thread |
//! | `RUNNING` | What to add to the clock of the OS thread under it | the end of that turn, unless the thread is bound |

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::carrier::{Carrier, with_carrier};
use crate::rt::task::binding::Mark;
use crate::rt::task::header::Task;
use crate::sys::os_thread;
use crate::sys::system_box::SystemBox;

const RUNNING: u64 = 1;

/// Zero stands for the caller.
fn clock_of(os_id: u32) -> u64 {
    os_thread::cpu_time(os_thread::cpu_clock(os_id)).as_nanos() as u64 & !RUNNING
}

fn start(thread: &Task, began: u64) {
    let running = |time: u64| (time & RUNNING == 0).then(|| time.wrapping_sub(began) | RUNNING);
    let _ = thread.scheduling.cpu_time.try_update(Relaxed, Relaxed, running);
}

fn stop(thread: &Task) {
    let stopped =
        |time: u64| (time & RUNNING != 0).then(|| time.wrapping_add(clock_of(0)) - RUNNING);
    let _ = thread.scheduling.cpu_time.try_update(Relaxed, Relaxed, stopped);
}

fn read(thread: &Task, os_id: u32) -> Duration {
    let time = thread.scheduling.cpu_time.load(Relaxed);
    let running = (time & RUNNING != 0).then(|| time.wrapping_add(clock_of(os_id)) - RUNNING);
    Duration::from_nanos(running.unwrap_or(time))
}

/// The time of the calling `thread`, which began as a virtual one. Async-signal-safe.
pub(crate) fn own_time(thread: &Task) -> Duration {
    with_carrier(|carrier| carrier.map(|it| it.start_meter(thread)));
    read(thread, 0)
}

/// The time of `thread`, which stays on the OS thread `os_id`.
pub(crate) fn time_on(thread: &Task, os_id: u32) -> Duration {
    start(thread, clock_of(os_id));
    read(thread, os_id)
}

/// The fields of a `rusage` that the kernel keeps for each thread.
type Counts = [i64; 8];

thread_local! {
    /// What to add to the OS thread's counts during a turn, and the thread's own in between.
    static USAGE: Cell<Option<std::mem::ManuallyDrop<SystemBox<Counts>>>> = const { Cell::new(None) };
}

const MICROS: i64 = 1_000_000;

fn counts(usage: &libc::rusage) -> Counts {
    let [user, system] = [usage.ru_utime, usage.ru_stime].map(|it| it.tv_sec * MICROS + it.tv_usec);
    let libc::rusage { ru_minflt, ru_majflt, ru_inblock, ru_oublock, ru_nvcsw, ru_nivcsw, .. } =
        *usage;
    [user, system, ru_minflt, ru_majflt, ru_inblock, ru_oublock, ru_nvcsw, ru_nivcsw]
}

/// Adds the OS thread's counts to the caller's, so many `times`, if it keeps any.
#[inline(never)]
fn add_usage(times: i64) {
    if let Some(mut own) = USAGE.take() {
        let present = counts(&os_thread::usage());
        own.iter_mut().zip(present).for_each(|(own, present)| *own += times * present);
        USAGE.set(Some(own));
    }
}

/// Like [`own_time`], for `getrusage`. Time from before the first call counts as the user's.
pub(crate) fn own_usage(thread: &Task) -> libc::rusage {
    // Reading the clock brings the kernel's other figures up to date too.
    let time = own_time(thread);
    let mut usage = os_thread::usage();
    let mut sums = counts(&usage);
    let offsets = USAGE.take().unwrap_or_else(|| {
        let mut offsets = sums.map(|count| -count);
        offsets[0] += time.as_micros() as i64;
        std::mem::ManuallyDrop::new(SystemBox::new(offsets))
    });
    sums.iter_mut().zip(**offsets).for_each(|(sum, offset)| *sum += offset);
    USAGE.set(Some(offsets));
    let [user, system, faults, major, inputs, outputs, waits, preemptions] = sums;
    [usage.ru_utime, usage.ru_stime] =
        [user, system].map(|it| libc::timeval { tv_sec: it / MICROS, tv_usec: it % MICROS });
    (usage.ru_minflt, usage.ru_majflt, usage.ru_inblock) = (faults, major, inputs);
    (usage.ru_oublock, usage.ru_nvcsw, usage.ru_nivcsw) = (outputs, waits, preemptions);
    usage
}

/// For a metered thread whose destructors have run.
pub(crate) fn forget_usage() {
    drop(USAGE.take().map(std::mem::ManuallyDrop::into_inner));
}

#[cold]
#[inline(never)]
pub(super) fn begin_turn(thread: &Task) {
    start(thread, clock_of(0));
    add_usage(-1);
}

pub(super) fn end_turn(thread: &Task) {
    stop(thread);
    add_usage(1);
}

impl Carrier {
    /// Meters the mounted `thread` from now on.
    pub(super) fn start_meter(&self, thread: &Task) {
        if !thread.scheduling.binding.has(Mark::Metered) {
            thread.scheduling.binding.set(Mark::Metered);
            start(
                thread,
                self.metrics.long_turn_began().map_or_else(|| clock_of(0), |it| it & !RUNNING),
            );
        }
    }

    /// Called when `thread` has had its turn.
    #[inline]
    pub(super) fn credit_long_turn(&self, thread: &Task) {
        #[cold]
        #[inline(never)]
        fn credit(thread: &Task, began: u64) {
            if !thread.scheduling.binding.has(Mark::Metered) {
                start(thread, began & !RUNNING);
                stop(thread);
            }
        }
        self.metrics.long_turn_began().inspect(|&began| credit(thread, began));
    }
}
