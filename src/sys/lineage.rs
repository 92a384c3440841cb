//! Tells whether two OS threads would hand the same kernel state down to their children.
//!
//! Most of that state cannot be read back. So each change of it starts a new *lineage*, which is
//! inherited as the state is. What concerns scheduling is compared instead, since one thread can
//! change it for another, and programs put it back.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::atomic::let_others_run;
use super::{os_thread, symbol};

/// The changes that an OS thread and its ancestors have made to themselves.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Lineage(u64);

const NO_NEW_PRIVILEGES: u64 = 1;
const FILTERED: u64 = 2;
const FLAGS: u64 = NO_NEW_PRIVILEGES | FILTERED;

thread_local! {
    static OWN: Cell<Lineage> = const { Cell::new(Lineage(0)) };
    /// The value of `SCHEDULING_CHANGES` at which this thread was last scheduled as carriers are.
    static LAST_ALIKE: Cell<u64> = const { Cell::new(0) };
}

static OF_CARRIERS: AtomicU64 = AtomicU64::new(0);
/// The flags that a synchronised filter has given to every thread.
static OF_ALL: AtomicU64 = AtomicU64::new(0);
static SCHEDULING_CHANGES: AtomicU64 = AtomicU64::new(0);
/// One of the runtime's OS threads that never exits, or zero while that is starting.
static MODEL: AtomicU32 = AtomicU32::new(0);
static HAS_WARNED: AtomicBool = AtomicBool::new(false);

impl Lineage {
    pub(crate) fn of_caller() -> Lineage {
        OWN.get()
    }

    /// For an OS thread that has just started.
    pub(crate) fn inherit(self) {
        OWN.set(self);
    }
}

/// The caller has changed something that its children inherit.
pub(crate) fn note_change() {
    static NEXT: AtomicU64 = AtomicU64::new(FLAGS + 1);
    OWN.set(Lineage(OWN.get().0 & FLAGS | NEXT.fetch_add(FLAGS + 1, Relaxed)));
}

pub(crate) fn note_no_new_privileges() {
    OWN.set(Lineage(OWN.get().0 | NO_NEW_PRIVILEGES));
}

/// The caller has added a seccomp filter to itself alone.
pub(crate) fn note_own_filter() {
    OWN.set(Lineage(OWN.get().0 | FILTERED));
    note_change();
}

/// The caller has given every thread a filter, and with it its own `no_new_privs`.
pub(crate) fn note_common_filter() {
    OF_ALL.fetch_or(OWN.get().0 & NO_NEW_PRIVILEGES | FILTERED, Relaxed);
}

/// Whether the program has put the caller under a seccomp filter.
pub(crate) fn is_caller_filtered() -> bool {
    (OWN.get().0 | OF_ALL.load(Relaxed)) & FILTERED != 0
}

/// The caller has changed how some thread is scheduled.
pub(crate) fn note_scheduling_change() {
    SCHEDULING_CHANGES.fetch_add(1, Release);
}

/// The caller is about to start the runtime's OS threads, of which one then calls [`be_the_model`].
pub(crate) fn begin_carriers() {
    OF_CARRIERS.store(OWN.get().0, Relaxed);
    MODEL.store(0, Relaxed);
    LAST_ALIKE.set(SCHEDULING_CHANGES.load(Acquire));
}

pub(crate) fn be_the_model() {
    MODEL.store(os_thread::id(), Release);
}

/// An OS thread that the kernel treats as it does any thread on a carrier. The runtime has started.
pub(crate) fn model() -> u32 {
    while MODEL.load(Acquire) == 0 {
        let_others_run();
    }
    MODEL.load(Relaxed)
}

/// Whether the program has put carriers under a seccomp filter, which a ring would get round.
pub(crate) fn are_carriers_filtered() -> bool {
    (OF_CARRIERS.load(Relaxed) | OF_ALL.load(Relaxed)) & FILTERED != 0
}

/// Whether a thread on a carrier has all that a child of the calling OS thread would inherit.
#[inline]
pub(crate) fn suits_carriers() -> bool {
    let (common, changes) = (OF_ALL.load(Relaxed), SCHEDULING_CHANGES.load(Acquire));
    OWN.get().0 | common == OF_CARRIERS.load(Relaxed) | common
        && (LAST_ALIKE.get() == changes || is_scheduled_as_carriers(changes))
}

/// True the first time.
pub(crate) fn is_warning_due() -> bool {
    !HAS_WARNED.swap(true, Relaxed)
}

#[cold]
fn is_scheduled_as_carriers(changes: u64) -> bool {
    let is_alike = scheduling_of(0) == scheduling_of(model().into());
    if is_alike {
        LAST_ALIKE.set(changes);
    }
    is_alike
}

/// A thread's affinity, its `struct sched_attr`, and its I/O priority.
fn scheduling_of(os_id: i64) -> ([u64; 128], [u64; 7], i64) {
    const IOPRIO_WHO_PROCESS: i64 = 1;
    let (mut cores, mut attributes, call) = ([0; _], [0; _], symbol::syscall());
    // SAFETY: the kernel writes no more than the lengths given.
    let io = unsafe {
        call(libc::SYS_sched_getaffinity, os_id, size_of_val(&cores), &raw mut cores);
        call(libc::SYS_sched_getattr, os_id, &raw mut attributes, size_of_val(&attributes), 0_u64);
        call(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, os_id)
    };
    (cores, attributes, io)
}
